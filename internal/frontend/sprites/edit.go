package sprites

func (a *api) editRoutes() []route { return nil }
