package console

func (c *console) usageRoutes() []route { return nil }
