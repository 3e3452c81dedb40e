package console

func (c *console) egressRoutes() []route { return nil }
