package console

func (c *console) terminalRoutes() []route { return nil }
