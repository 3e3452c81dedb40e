package sprites

// NodeConfig is what the node routes serve.
type NodeConfig struct{}

func (a *api) nodeRoutes() []route { return nil }
