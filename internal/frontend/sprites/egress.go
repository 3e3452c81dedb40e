package sprites

func (a *api) egressRoutes() []route { return nil }
