package console

func (c *console) portRoutes() []route { return nil }
