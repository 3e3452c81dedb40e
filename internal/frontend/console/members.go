package console

func (c *console) memberRoutes() []route { return nil }
