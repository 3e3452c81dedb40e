package login

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

// flow is a trip to the provider. The browser carries it, sealed, so one that is
// never finished costs the server nothing.
type flow struct {
	Nonce, Verifier, Next string
}

// Ticket is for a cookie. It tells the browser nothing, and cannot be altered.
type Ticket struct {
	Value   string
	Expires time.Time
}

type envelope[T any] struct {
	Content T
	Expires time.Time
}

func seal[T any](s *Service, purpose string, content T) (t Ticket, _ error) {
	t.Expires = time.Now().Add(stepLifetime)
	text, err := json.Marshal(envelope[T]{content, t.Expires})
	if err == nil {
		t.Value, err = s.config.Secrets.Seal("login/"+purpose, text)
	}
	return t, err
}

func unseal[T any](s *Service, purpose, ticket string) (T, bool) {
	var e envelope[T]
	text, err := s.config.Secrets.Open("login/"+purpose, ticket)
	return e.Content, err == nil && json.Unmarshal(text, &e) == nil && time.Now().Before(e.Expires)
}

// Departure sends a browser to the provider at URL.
type Departure struct {
	URL string
	// The browser keeps Ticket, for the callback that has this State.
	State  string
	Ticket Ticket
}

// Begin starts a sign-in. Finish hands next back as it is.
func (s *Service) Begin(ctx context.Context, next string) (Departure, error) {
	if s.config.Provider.Issuer == "" {
		return Departure{}, errNotOffered
	}
	d, err := s.party.discover(ctx)
	if err != nil {
		return Departure{}, s.providerFailed(err)
	}
	state, f := rand.Text(), flow{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: next}
	ticket, err := seal(s, "flow/"+state, f)
	address := d.oauth.AuthCodeURL(state, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier))
	return Departure{URL: address, State: state, Ticket: ticket}, err
}

func (s *Service) providerFailed(err error) error {
	s.config.Log.Warn("single sign-on failed", "issuer", s.config.Provider.Issuer, "error", fmt.Sprintf("%.500s", err)) // it may quote a whole page
	return fault.New(fault.Unavailable, "The sign-in through %s failed. Try again; the server's log has the cause.", s.ProviderName())
}

// Arrival is a browser that has come back from the provider.
type Arrival struct {
	User auth.User
	// Next is set after a failure too, if the sign-in was this browser's.
	Next string
}

// Finish takes the callback's query, and the ticket that the browser kept for its
// state. It returns a member of some organization, or an error, and audits either.
func (s *Service) Finish(ctx context.Context, from netip.Addr, query url.Values, ticket string) (Arrival, error) {
	entry := journal.Entry{Operation: "user.sign_in", Detail: journal.Detail{"method": "oidc"}}
	arrival, err := s.finish(ctx, from, query, ticket, &entry)
	if auth.InConsole(arrival.Next) {
		entry.Via = journal.ViaConsole
	}
	if err != nil {
		s.audit(from, entry, err)
		return Arrival{Next: arrival.Next}, err
	}
	entry.Actor = journal.Actor{UserID: arrival.User.ID, Email: arrival.User.Email}
	for _, m := range s.config.Tokens.Memberships(arrival.User.ID) {
		entry.Org = m.Org
		s.audit(from, entry, nil)
	}
	return arrival, nil
}

func (s *Service) finish(ctx context.Context, from netip.Addr, query url.Values, ticket string, entry *journal.Entry) (Arrival, error) {
	f, ok := unseal[flow](s, "flow/"+query.Get("state"), ticket)
	if !ok || s.config.Provider.Issuer == "" {
		entry.Detail["reason"] = "unknown_state"
		return Arrival{}, fault.New(fault.Unauthorized, "This sign-in was not begun in this browser, is over, or took too long. Begin again.")
	}
	a := Arrival{Next: f.Next}
	if query.Has("error") {
		code := errorCode(query.Get("error"))
		entry.Detail["reason"] = code
		return a, fault.New(fault.Forbidden, "%s did not sign you in (%s). Try again, or ask whoever manages it.", s.ProviderName(), code)
	}
	id, err := s.party.identify(ctx, query.Get("code"), f)
	if err != nil {
		return a, s.providerFailed(err)
	}
	entry.Target, entry.Detail["subject"] = id.email, id.subject
	a.User, entry.Detail["reason"], err = s.admit(ctx, from, id)
	return a, err
}

// Prove returns a ticket that says, for a few minutes, that the provider has just
// vouched for a user. A page that grants something asks for it, and not for a
// session, which may be days old or come from a token.
func (s *Service) Prove(user auth.User) (Ticket, error) { return seal(s, "proof", user.ID) }

// Proven returns the present memberships of a ticket's user, or none.
func (s *Service) Proven(ticket string) []auth.Member {
	userID, ok := unseal[string](s, "proof", ticket)
	if !ok {
		return nil
	}
	return s.config.Tokens.Memberships(userID)
}
