package sprites

import "net/http"

func (a *api) watchMachines(w http.ResponseWriter, r request) error { return noRoute(w, r) }

func (a *api) watchRoutes() []route { return nil }
