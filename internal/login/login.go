// Package login signs people in through an OpenID Connect provider, and lets them
// approve a token for a terminal. It draws no page and sets no cookie: front ends
// do. docs/sign-in.md describes it.
package login

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

// stepLifetime is how long a person has for each step of a sign-in.
const stepLifetime = 10 * time.Minute

var errNotOffered = fault.New(fault.Conflict,
	"this server has no single sign-on; get a token from its operator, and run: roost login --with-token")

// Config is what a Service works with.
type Config struct {
	// Provider has no issuer on a server without single sign-on.
	Provider Provider
	Joins    []Join
	// TokenLifetime is that of a terminal's token.
	TokenLifetime time.Duration
	// BehindProxy says that the last X-Forwarded-For names the visitor.
	BehindProxy bool

	Tokens  *auth.Tokens
	Grants  *auth.Grants
	Store   *store.Store
	Secrets *secret.Box
	Journal *journal.Journal
	Log     *slog.Logger // nil means slog.Default
}

// Service is a server's sign-in.
type Service struct {
	config  Config
	party   *relyingParty
	pending *pending
	links   *links
}

// New returns a Service. It sends no request. Call Close.
func New(config Config) *Service {
	config.Log = cmp.Or(config.Log, slog.Default())
	return &Service{config: config, party: newRelyingParty(config.Provider), pending: newPending(), links: newLinks()}
}

// Close closes the connections to the provider.
func (s *Service) Close() { s.party.http.CloseIdleConnections() }

// ProviderName returns the provider's host, or "" if there is no single sign-on.
func (s *Service) ProviderName() string {
	u, err := url.Parse(s.config.Provider.Issuer)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// Source returns the address that a request came from.
func (s *Service) Source(r *http.Request) netip.Addr {
	if lines := r.Header["X-Forwarded-For"]; s.config.BehindProxy && r.TLS == nil && len(lines) > 0 {
		line := lines[len(lines)-1]
		if addr, err := netip.ParseAddr(strings.TrimSpace(line[strings.LastIndexByte(line, ',')+1:])); err == nil {
			return addr.Unmap().WithZone("")
		}
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // net/http wrote it
	return peer.Addr().Unmap().WithZone("")
}

// audit records e. With err, it is a refusal or a failure.
func (s *Service) audit(from netip.Addr, e journal.Entry, err error) {
	e.Via, e.Source = cmp.Or(e.Via, journal.ViaURL), from.String()
	if err != nil {
		kind := fault.KindOf(err)
		e.Outcome, e.Error = journal.Refused, string(kind)
		if kind == fault.Internal || kind == fault.Unavailable {
			e.Outcome = journal.Failed
		}
	}
	s.config.Journal.Audit(e)
}
