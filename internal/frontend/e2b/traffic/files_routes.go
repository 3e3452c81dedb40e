package traffic

// fileRoutes returns the routes of a sandbox's files.
func (rt *Router) fileRoutes() []route { return nil }
