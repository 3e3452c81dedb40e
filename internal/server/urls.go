package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/frontend/ingress"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/undo"
)

// urls is what serves the machines' URLs.
type urls struct {
	*ingress.Ingress
	// These are nil unless this server speaks HTTPS.
	https *listener
	tls   *tls.Config

	stopCertificates func()
	router           *forward.Router
}

// openURLs tells api where the URLs are. plain is the API's own listener.
func openURLs(ctx context.Context, s config.Settings, n *node, plain *listener, api *sprites.Config) (_ *urls, err error) {
	var undos undo.Stack
	defer undos.RunIfError(&err)
	grants, err := auth.OpenGrants(ctx, api.Tokens)
	if err != nil {
		return nil, fmt.Errorf("read the sign-ins and share links: %w", err)
	}
	u := &urls{stopCertificates: func() {}}
	cfg := ingress.Config{Machines: api.Machines, Tokens: api.Tokens, Grants: grants, Journal: n.journal, Log: api.Log}
	switch d := s.Domain; {
	case d.Name == "":
		cfg.Site = ingress.Site{Domain: "localhost", Port: plain.address().Port}
	case d.Listen == config.Off:
		cfg.Site, cfg.BehindProxy = ingress.Site{HTTPS: true, Domain: d.Name, Port: cmp.Or(d.Port, 443)}, true
	default:
		if u.https, err = listen(d.Listen); err != nil {
			return nil, fmt.Errorf("%w; stop what uses that address, or choose another with --https-listen", err)
		}
		undos.Push(u.https.Close)
		cfg.Site = ingress.Site{HTTPS: true, Domain: d.Name, Port: cmp.Or(d.Port, u.https.address().Port)}
		if d.CertFile != "" {
			if u.tls, err = givenCertificate(d, api.Log); err != nil {
				return nil, err
			}
		}
	}
	u.router = forward.New(forward.Config{
		Cluster: n.cluster, Store: n.store, Machines: n.machines, Tokens: n.tokens, Region: s.Cluster.Region, Domain: cfg.Site.Domain, Log: api.Log,
	})
	cfg.Router, api.Router, api.Guard.Machines = u.router, u.router, machine.Anywhere{Manager: n.machines}
	if cfg.SignIn.Service, err = openLogin(s.SignIn, n, cfg); err != nil {
		return nil, err
	}
	api.Login = sprites.LoginConfig{Service: cfg.SignIn.Service, URL: cfg.Site.OwnURL() + auth.LoginPath}
	u.Ingress = ingress.New(cfg)
	if u.https != nil && u.tls == nil {
		u.tls, u.stopCertificates = automaticCertificates(s, n.certificateStorage(), u.https.address(), u.Ingress, api.Log)
	}
	api.URLs = sprites.URLConfig{Site: cfg.Site, Grants: grants}
	return u, nil
}

// Before returns the handler of the listeners.
func (u *urls) Before(web http.Handler) http.Handler { return u.router.Before(u.Ingress.Before(web)) }

func (u *urls) close() {
	if u.https != nil {
		u.https.cut()
	}
	u.stopCertificates()
	u.SignIn.Service.Close()
	u.Close()
}
