package sprites

// PortConfig is what the API needs for published ports.
type PortConfig struct{}

func (a *api) portRoutes() []route { return nil }
