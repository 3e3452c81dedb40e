package sprites

import (
	"net/http"

	"github.com/roostvm/roost/internal/journal"
)

// JournalConfig is what the journal routes serve.
type JournalConfig struct {
	Records *journal.Journal
}

func (a *api) journalRoutes() []route { return nil }

// observed serves a route.
func (a *api) observed(_ route, h handler) http.Handler { return a.serve(h) }
