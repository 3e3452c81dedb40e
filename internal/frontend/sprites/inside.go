package sprites

func (a *api) insideRoutes() []route { return nil }
