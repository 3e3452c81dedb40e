package sprites

import (
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// admitted lets through the requests that may take a private route.
func (a *api) admitted(r route) handler { return a.authenticated(r.handle) }

func (a *api) authenticated(h handler) handler {
	return func(w http.ResponseWriter, r request) (err error) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
			err = fault.New(fault.Unauthorized, "this request needs a token, sent as the header Authorization: Bearer TOKEN")
		} else {
			r.principal, err = a.Tokens.Check(r.Context(), token)
		}
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return err
		}
		return h(w, r)
	}
}
