package sprites

func (a *api) serviceRoutes() []route { return nil }
