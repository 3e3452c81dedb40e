package login

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

func dev() account { return person("dev", "dev@example.com") }

func TestOnlyAVerifiedMemberGetsIn(t *testing.T) {
	w := newWorld(t, nil)
	w.wantRefusal(person("new", "new@example.com"), "roost member add new@example.com")
	for _, verified := range []any{false, "false", nil, 1} {
		w.wantRefusal(person("early", "dev@example.com").with("email_verified", verified), "verified")
	}
	w.add("acme", "kim@example.com")
	_, err := w.signIn(person("kelvin", "\u212aim@example.com"))
	wantFault(t, err, fault.Invalid, "ASCII")

	w.wantPlaces(person("dev", "Dev@Example.COM").with("email_verified", "true"), "default:member")
	w.wantPlaces(account{subject: "kim", info: `{"sub": "kim", "email": "kim@example.com", "email_verified": true}`}, "acme:member")
}

func TestAUserIsBoundToTheirSubject(t *testing.T) {
	w := newWorld(t, nil)
	w.wantPlaces(dev(), "default:member")
	w.config.Joins = []Join{{"example.com", "acme", auth.RoleAdmin}}
	w.wantRefusal(person("successor", "dev@example.com"), "another account")
	w.add("acme", "other@example.org")
	w.wantPlaces(person("dev", "other@example.org"), "default:member")
	w.wantRefusal(dev().with("email_verified", false), "verified")

	w.remove(auth.DefaultOrg, "dev@example.com")
	w.add(auth.DefaultOrg, "dev@example.com")
	w.wantPlaces(person("successor", "dev@example.com"), "acme:admin default:member")
}

func TestADomainJoinsOnce(t *testing.T) {
	rule := Join{"example.com", auth.DefaultOrg, auth.RoleViewer}
	w := newWorld(t, func(c *Config) { c.Joins = []Join{{"example.com", "absent", auth.RoleAdmin}, rule} })
	w.wantPlaces(person("new", "new@example.com"), "default:viewer")
	w.wantPlaces(dev(), "default:member")
	for _, email := range []string{"new@eu.example.com", "new@notexample.com", "new@example.com.example.org"} {
		w.wantRefusal(person(email, email), "not a member")
	}
	w.wantRefusal(person("unverified", "unverified@example.com").with("email_verified", false), "verified")
	for _, a := range []account{person("new", "new@example.com"), dev()} {
		w.remove(auth.DefaultOrg, a.claims["email"].(string))
		w.wantRefusal(a, "not a member")
	}
	if !strings.Contains(w.log.String(), "org=absent") {
		t.Errorf("the log does not name the missing organization: %s", &w.log)
	}

	private := identity{issuer: google, email: "dev@example.com"}
	managed := identity{issuer: google, email: "dev@example.com", hostedDomain: "example.com"}
	if rule.covers(private) || !rule.covers(managed) {
		t.Error("of Google's accounts, a rule must cover those of a Workspace alone")
	}
}

func TestACallbackBelongsToItsBrowser(t *testing.T) {
	w := newWorld(t, nil)
	finish := func(query url.Values, ticket string) error {
		_, err := w.Finish(t.Context(), here, query, ticket)
		return err
	}
	first, firstTicket := w.visit(dev())
	second, secondTicket := w.visit(dev())
	text, err := json.Marshal(envelope[flow]{Expires: time.Now().Add(-time.Second)})
	check(t, err)
	stale, err := w.config.Secrets.Seal("login/flow/"+first.Get("state"), text)
	check(t, err)
	for _, ticket := range []string{"", "v1:AAAA", secondTicket, stale} {
		wantFault(t, finish(first, ticket), fault.Unauthorized, "Begin again")
	}
	if w.Proven(firstTicket) != nil {
		t.Error("a flow's ticket passes for a proof")
	}
	check(t, finish(first, firstTicket))
	wantFault(t, finish(first, firstTicket), fault.Unavailable, "failed")

	third, _ := w.visit(dev())
	second.Set("code", third.Get("code"))
	w.log.Reset()
	wantFault(t, finish(second, secondTicket), fault.Unavailable, "failed")
	if !strings.Contains(w.log.String(), "invalid_grant") {
		t.Errorf("the verifier did not stop another sign-in's code: %s", &w.log)
	}

	second.Set("error", "access_denied")
	wantFault(t, finish(second, secondTicket), fault.Forbidden, "access_denied")
	second.Set("error", "Call this number")
	wantFault(t, finish(second, secondTicket), fault.Forbidden, "unknown_error")
}

func TestAWrongIDTokenIsRefused(t *testing.T) {
	w := newWorld(t, nil)
	refused := func(a account, logged string) {
		t.Helper()
		w.log.Reset()
		_, err := w.signIn(a)
		if wantFault(t, err, fault.Unavailable, "log has the cause"); !strings.Contains(w.log.String(), logged) {
			t.Errorf("the log lacks %q: %s", logged, &w.log)
		}
	}
	refused(dev().with("nonce", "other"), "nonce")
	refused(dev().with("iss", "https://other.example"), "different provider")
	refused(dev().with("aud", "other"), "audience")
	refused(dev().with("aud", []string{w.provider.ClientID, "other"}).with("azp", "other"), "another client")
	refused(dev().with("exp", 1), "expired")
	refused(dev().with("sub", ""), "no subject")
	refused(account{subject: "dev", info: `{"sub": "other", "email": "dev@example.com", "email_verified": true}`}, "userinfo")

	unpublished, err := rsa.GenerateKey(rand.Reader, 1024)
	check(t, err)
	w.provider.Keypair.PrivateKey = unpublished
	refused(dev(), "signature")
}

func TestTheProviderMayBeDown(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Provider.Issuer += "/" })
	w.down.Store(true)
	_, err := w.Begin(t.Context(), "/")
	wantFault(t, err, fault.Unavailable, "Try again")
	w.down.Store(false)
	w.wantPlaces(dev(), "default:member")
}

func TestTheClientSecretStaysOutOfTheLog(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Provider.ClientSecret = "hush" }) // which this provider repeats in its refusal
	_, err := w.signIn(dev())
	wantFault(t, err, fault.Unavailable, "failed")
	if log := w.log.String(); strings.Contains(log+err.Error(), "hush") || !strings.Contains(log, "invalid_client") {
		t.Errorf("got %v, and the log %s", err, log)
	}
}

func TestOnlyAProxyNamesTheSource(t *testing.T) {
	r := &http.Request{RemoteAddr: "[::ffff:192.0.2.1]:80", Header: http.Header{"X-Forwarded-For": {"192.0.2.2", "192.0.2.3, 192.0.2.4"}}}
	for behindProxy, want := range map[bool]string{false: "192.0.2.1", true: "192.0.2.4"} {
		if got := New(Config{BehindProxy: behindProxy}).Source(r); got.String() != want {
			t.Errorf("behind a proxy: %v: got %s", behindProxy, got)
		}
	}
}
