package sprites

import (
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/login"
)

// LoginConfig is what the login routes serve.
type LoginConfig struct {
	Service *login.Service
	// URL is that of the page where a user types the code.
	URL string
}

func (a *api) loginRoutes() []route {
	return []route{openRoute(auth.OpenStartLogin, a.startLogin), openRoute(auth.OpenCollectLogin, a.collectLogin)}
}

// openRoute takes one of the patterns that auth lists as open.
func openRoute(pattern string, h handler) route {
	method, path, _ := strings.Cut(pattern, " ")
	return route{method, path, anyone, h}
}

func (a *api) startLogin(w http.ResponseWriter, r request) error {
	var body struct {
		Device string `json:"device"`
		Org    string `json:"organization"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	asked, secret, err := a.Login.Service.Ask(a.Login.Service.Source(r.Request), body.Device, body.Org)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	jsonapi.Write(w, http.StatusCreated, struct {
		URL       string    `json:"url"`
		Code      string    `json:"code"`
		Secret    string    `json:"secret"`
		ExpiresAt time.Time `json:"expires_at"`
	}{a.Login.URL, asked.Code, secret, asked.Expires.UTC()})
	return nil
}

func (a *api) collectLogin(w http.ResponseWriter, r request) error {
	var body struct {
		Secret string `json:"secret"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	issued, token, err := a.Login.Service.Collect(r.Context(), a.Login.Service.Source(r.Request), body.Secret)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if token == "" {
		status = http.StatusAccepted
	}
	w.Header().Set("Cache-Control", "no-store")
	jsonapi.Write(w, status, struct {
		Token     string    `json:"token,omitempty"`
		Org       string    `json:"organization,omitempty"`
		ExpiresAt time.Time `json:"expires_at,omitzero"`
	}{token, issued.Org, issued.Expires})
	return nil
}
