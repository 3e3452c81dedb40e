package sprites

import (
	"math"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

// URLConfig is what the API needs for machines' URLs.
type URLConfig struct {
	Site   Site
	Grants *auth.Grants
}

// Site knows where machines' URLs are. Port 0 stands for the main one.
type Site interface {
	URL(ref machine.Ref, port int) string
	ShareLink(ref machine.Ref, port int, secret string) string
	OwnURL() string
	ConsoleOrigin(*http.Request) string
}

func (a *api) urlOf(m machine.Info) string {
	return a.URLs.Site.URL(machine.Ref{Org: m.Org, Name: m.Name}, 0)
}

func (a *api) urlRoutes() []route {
	return []route{
		{http.MethodPost, one + "/shares", auth.Expose, a.createShare},
		{http.MethodGet, one + "/shares", auth.Expose, a.listShares},
		{http.MethodDelete, one + "/shares/{id}", auth.Expose, a.revokeShare},
	}
}

type share struct {
	ID   string `json:"id"`
	URL  string `json:"url"`
	Port int    `json:"port,omitempty"`
	// Link holds the secret, so it is known only when the share is made.
	Link      string    `json:"link,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (a *api) toShare(ref machine.Ref, g *auth.Grant) share {
	return share{ID: g.ID, URL: a.URLs.Site.URL(ref, g.Port), Port: g.Port, CreatedAt: g.Created, ExpiresAt: g.Expires}
}

func (a *api) createShare(w http.ResponseWriter, r request) error {
	var body struct {
		Duration string `json:"duration"`
		Port     int    `json:"port"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	lifetime, err := time.ParseDuration(body.Duration)
	if err != nil {
		return fault.New(fault.Invalid, "duration must say how long the link lasts, such as 1h or 30m, not %.50q", body.Duration)
	}
	if body.Port < 0 || body.Port > math.MaxUint16 {
		return fault.New(fault.Invalid, "port must be from 1 to %d, not %d; leave it out for the main URL", math.MaxUint16, body.Port)
	}
	info := r.admit.machine
	// A link opens no more than its maker could, and for no longer.
	visit := guard.Target(info)
	visit.Port, visit.Until = body.Port, time.Now().Add(lifetime)
	if err := r.principal.Authorize(auth.Visit, visit); err != nil {
		return err
	}
	g, secret, err := a.URLs.Grants.ShareAs(r.Context(), r.principal, auth.Scope{Org: info.Org, MachineID: info.ID, Port: body.Port}, lifetime)
	if err != nil {
		return err
	}
	r.about(g.ID)
	made := a.toShare(r.ref(), g)
	made.Link = a.URLs.Site.ShareLink(r.ref(), g.Port, secret)
	jsonapi.Write(w, http.StatusCreated, made)
	return nil
}

func (a *api) sharesOf(r request) ([]*auth.Grant, error) {
	info, err := a.Machines.Get(r.Context(), r.ref())
	if err != nil {
		return nil, err
	}
	return a.URLs.Grants.Shares(info.ID), nil
}

func (a *api) listShares(w http.ResponseWriter, r request) error {
	shares, err := a.sharesOf(r)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Shares []share `json:"shares"`
	}{jsonapi.Convert(shares, func(g *auth.Grant) share { return a.toShare(r.ref(), g) })})
	return nil
}

func (a *api) revokeShare(w http.ResponseWriter, r request) error {
	shares, err := a.sharesOf(r)
	if err != nil {
		return err
	}
	for _, g := range shares {
		if g.ID != r.PathValue("id") {
			continue
		}
		if err := a.URLs.Grants.Revoke(r.Context(), g); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return fault.New(fault.NotFound, "machine %q has no share link %.50q in force; run: roost url %[1]s --shares", r.ref().Name, r.PathValue("id"))
}
