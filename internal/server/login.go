package server

import (
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/ingress"
	"github.com/roostvm/roost/internal/login"
)

// openLogin returns the sign-in of a site. It does not wait for the provider.
func openLogin(s config.SignIn, n *node, urls ingress.Config) (*login.Service, error) {
	secret, err := s.ClientSecret()
	if err != nil {
		return nil, err
	}
	cfg := login.Config{
		Provider:      login.Provider{Issuer: s.Issuer, ClientID: s.ClientID, ClientSecret: secret, RedirectURL: urls.Site.OwnURL() + auth.CallbackPath},
		TokenLifetime: s.TokenLifetime, BehindProxy: urls.BehindProxy,
		Tokens: urls.Tokens, Grants: urls.Grants, Store: n.store, Secrets: n.secrets, Journal: n.journal, Log: urls.Log,
	}
	for _, j := range s.Joins {
		cfg.Joins = append(cfg.Joins, login.Join{Domain: j.Domain, Org: j.Org, Role: auth.Role(j.Role)})
	}
	if s.Issuer != "" {
		urls.Log.Info("single sign-on is on", "issuer", s.Issuer, "redirect_url", cfg.Provider.RedirectURL)
	}
	return login.New(cfg), nil
}
