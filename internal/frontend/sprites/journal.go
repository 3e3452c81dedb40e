package sprites

import "net/http"

// JournalConfig is what the journal routes serve.
type JournalConfig struct{}

func (a *api) journalRoutes() []route { return nil }

// observed serves a route.
func (a *api) observed(_ route, h handler) http.Handler { return a.serve(h) }
