package sprites

func (a *api) viewRoutes() []route { return nil }
