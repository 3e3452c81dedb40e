package console

func (c *console) fileRoutes() []route { return nil }
