package console

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
)

// againHeader marks a page that is drawn again where it is, as after an action.
const againHeader = "Roost-Again"

// inside is tab for what only a running machine can tell. Going there wakes a machine. It asks
// before it boots one, and before it undoes a pause that was just ordered from the page's heading.
func inside(segment string, draw func(request, client.MachineInfo) (templ.Component, error)) handler {
	return tab(segment, func(r request, m client.MachineInfo) (templ.Component, error) {
		if err := r.principal.Authorize(auth.Exec, auth.Target{}); err != nil {
			return nil, err
		}
		if m.State == client.Stopped || m.State != client.Running && r.Header.Get(againHeader) != "" {
			return dormantCard(r, m, segment), nil
		}
		return draw(r, m)
	})
}

// rouse wakes or boots a machine by using it, which needs no right to manage its lifecycle.
func rouse(w http.ResponseWriter, r request) error {
	if _, err := r.machine().Files().Stat(r.Context(), "/"); err != nil {
		return err
	}
	return done(w, "")
}
