package sprites

func (a *api) accountRoutes() []route { return nil }
