package sprites

// ConnectorConfig is what the connector routes serve.
type ConnectorConfig struct{}

func (a *api) connectorRoutes() []route { return nil }
