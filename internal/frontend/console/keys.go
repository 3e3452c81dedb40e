package console

func (c *console) keyRoutes() []route { return nil }
