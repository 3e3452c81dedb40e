package sprites

func (a *api) backupRoutes() []route { return nil }
