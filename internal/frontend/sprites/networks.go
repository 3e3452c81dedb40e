package sprites

func (a *api) networkRoutes() []route { return nil }
