package traffic

// interpreterRoutes returns the routes of the code interpreter's port.
func (rt *Router) interpreterRoutes() []route { return nil }
