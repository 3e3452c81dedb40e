package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

const (
	// keyHeader carries a sign-in's key, both ways: a secret for each organization,
	// joined by dots.
	keyHeader = "Roost-Console-Key"
	// A WebSocket can have no header of its own, so it offers the key as a protocol.
	socketProtocol    = "roost-console"
	keyProtocolPrefix = "key."
)

var errNotSignedIn = fault.New(fault.Unauthorized, "you are not signed in, or the sign-in has ended")

func (r request) key() string {
	for protocol := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		if key, ok := strings.CutPrefix(strings.TrimSpace(protocol), keyProtocolPrefix); ok {
			return key
		}
	}
	return r.Header.Get(keyHeader)
}

// sessionsOf returns those of a request's key that are in force.
func (c *console) sessionsOf(r request) []*auth.Grant { return c.Entry.Login.ConsoleSessions(r.key()) }

// signedIn runs h as the visitor, and ends its context when the sign-in ends.
func (c *console) signedIn(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		sessions := c.sessionsOf(r)
		if len(sessions) == 0 {
			return errNotSignedIn
		}
		org := cmp.Or(r.PathValue("org"), sessions[0].Org)
		session := sessions[max(0, slices.IndexFunc(sessions, func(g *auth.Grant) bool { return g.Org == org }))]
		holder, err := c.Grants.Holder(session)
		if err != nil {
			return err
		}
		r.principal, err = c.Tokens.In(holder, org)
		r.caller = relay.CallerAt(r.Request, r.principal, journal.ViaConsole)
		r.api, r.orgs = c.Relay.Client(r.caller), c.orgsOf(holder, sessions)
		if err == nil {
			ctx, cancel := context.WithCancelCause(r.Context())
			defer cancel(nil)
			defer context.AfterFunc(session.Valid(), func() { cancel(errNotSignedIn) })()
			r.Request = r.WithContext(ctx)
			err = h(w, r)
		}
		if err != nil {
			r.fail(w, err) // here, so that its page has the visitor's navigation
		}
		return nil
	}
}

func (c *console) orgsOf(holder auth.Principal, sessions []*auth.Grant) (names []string) {
	if holder.Operator {
		for _, org := range c.Tokens.Orgs() {
			names = append(names, org.Name)
		}
		return names
	}
	for _, session := range sessions {
		names = append(names, session.Org)
	}
	return names
}
