package console

func (c *console) serviceRoutes() []route { return nil }
