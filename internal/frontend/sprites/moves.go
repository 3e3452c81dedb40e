package sprites

// MoveConfig is what the move routes serve.
type MoveConfig struct{}

func (a *api) moveRoutes() []route { return nil }
