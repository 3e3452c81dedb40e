package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
)

const providerTimeout = 15 * time.Second

// Provider is an OpenID Connect provider, and this server's registration with it.
type Provider struct {
	Issuer, ClientID string
	// ClientSecret is "" for a public client.
	ClientSecret string
	RedirectURL  string
}

// identity is who the provider says someone is.
type identity struct {
	issuer, subject string
	email           string
	verified        bool
	// hostedDomain is the Google Workspace that manages the account, if one does.
	hostedDomain string
}

// relyingParty talks to the provider. It looks it up at the first sign-in, and at
// each one until that works, so that the server starts without it.
type relyingParty struct {
	Provider
	http    *http.Client
	lookups singleflight.Group
	found   atomic.Pointer[discovered]
}

type discovered struct {
	*oidc.Provider
	oauth    *oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func newRelyingParty(p Provider) *relyingParty {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxConnsPerHost = 16 // anyone can cause a request
	return &relyingParty{Provider: p, http: &http.Client{Transport: transport, Timeout: providerTimeout}}
}

func (rp *relyingParty) discover(ctx context.Context) (*discovered, error) {
	if d := rp.found.Load(); d != nil {
		return d, nil
	}
	_, err, _ := rp.lookups.Do("", func() (any, error) {
		ctx := oidc.ClientContext(context.WithoutCancel(ctx), rp.http) // others wait for this one
		p, err := oidc.NewProvider(ctx, rp.Issuer)
		if e, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok && strings.TrimSuffix(e.Provided, "/") == strings.TrimSuffix(e.Discovered, "/") {
			p, err = oidc.NewProvider(ctx, e.Discovered)
		}
		if err != nil {
			return nil, err
		}
		config := &oauth2.Config{
			ClientID: rp.ClientID, ClientSecret: rp.ClientSecret, RedirectURL: rp.RedirectURL,
			Endpoint: p.Endpoint(), Scopes: []string{oidc.ScopeOpenID, "email"},
		}
		if rp.ClientSecret == "" {
			config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
		}
		rp.found.Store(&discovered{Provider: p, oauth: config, verifier: p.Verifier(&oidc.Config{ClientID: rp.ClientID})})
		return nil, nil
	})
	return rp.found.Load(), err
}

// claims are those of an ID token, or of the user information.
type claims struct {
	Email           string `json:"email"`
	Verified        *truth `json:"email_verified"`
	HostedDomain    string `json:"hd"`
	AuthorizedParty string `json:"azp"`
}

// truth is a boolean that some providers send as a string.
type truth bool

func (t *truth) UnmarshalJSON(data []byte) error {
	*t = strings.Trim(string(data), `"`) == "true"
	return nil
}

// identify trades a code for the identity behind it. Its errors hold no secret.
func (rp *relyingParty) identify(ctx context.Context, code string, f flow) (identity, error) {
	d, err := rp.discover(ctx)
	if err != nil {
		return identity{}, err
	}
	ctx = oidc.ClientContext(ctx, rp.http)
	token, err := d.oauth.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may repeat the client secret.
		return identity{}, fmt.Errorf("the token endpoint answered %d, %s", e.Response.StatusCode, errorCode(e.ErrorCode))
	} else if err != nil {
		return identity{}, err
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := d.verifier.Verify(ctx, raw)
	if err != nil {
		return identity{}, fmt.Errorf("the ID token: %w", err)
	}
	var c claims
	switch err := id.Claims(&c); {
	case err != nil:
		return identity{}, fmt.Errorf("the ID token: %w", err)
	case id.Nonce != f.Nonce:
		return identity{}, errors.New("the ID token has another sign-in's nonce")
	case id.Subject == "":
		return identity{}, errors.New("the ID token has no subject")
	case len(id.Audience) > 1 && c.AuthorizedParty != rp.ClientID:
		return identity{}, errors.New("the ID token was issued to another client")
	}
	if (c.Email == "" || c.Verified == nil) && d.UserInfoEndpoint() != "" {
		// The standard lets a provider leave the address out of the token.
		info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
		c = claims{}
		if err != nil || info.Subject != id.Subject || info.Claims(&c) != nil { // err may repeat the access token
			return identity{}, errors.New("the ID token has no verified email, and the userinfo endpoint gave none for its subject")
		}
	}
	return identity{
		issuer: id.Issuer, subject: id.Subject, email: c.Email, verified: c.Verified != nil && bool(*c.Verified), hostedDomain: c.HostedDomain,
	}, nil
}

// errorCode returns an OAuth error code if it has the form of one.
func errorCode(code string) string {
	if code == "" || len(code) > 40 || strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") != "" {
		return "unknown_error"
	}
	return code
}
