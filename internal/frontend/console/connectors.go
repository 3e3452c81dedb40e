package console

func (c *console) connectorRoutes() []route { return nil }
