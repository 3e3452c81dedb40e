package sprites

func (a *api) exportRoutes() []route { return nil }
