package console

import (
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

func (c *console) signInRoutes() []route { return []route{{auth.OpenConsoleSignIn, c.signIn}} }

func (c *console) signedInRoutes() []route { return []route{{"POST " + own + "/sign-out", c.signOut}} }

func (c *console) signIn(w http.ResponseWriter, r request) error {
	holder, err := c.Tokens.Check(r.Context(), r.form().text("token"))
	if err != nil {
		return fault.New(fault.Invalid, "that token is not valid")
	}
	_, key, err := c.Grants.OpenConsole(r.Context(), holder)
	if err != nil {
		return err
	}
	w.Header().Set(keyHeader, key)
	return done(w, "")
}

func (c *console) signOut(w http.ResponseWriter, r request) error {
	for _, session := range c.sessionsOf(r) {
		if err := c.Grants.SignOut(r.Context(), session); err != nil {
			return err
		}
	}
	w.Header().Set(keyHeader, "")
	return goTo(w, root, "")
}
