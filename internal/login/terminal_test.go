package login

import (
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

func TestATerminalGetsWhatWasApprovedOnce(t *testing.T) {
	w := newWorld(t, nil)
	proof, err := w.Prove(w.add("acme", "dev@example.com").User)
	check(t, err)
	members := w.Proven(proof.Value)
	ask := func(org string) (code, secret string) {
		r, secret, err := w.Ask(here, "laptop", org)
		check(t, err)
		return r.Code, secret
	}
	collect := func(secret string) (string, error) {
		_, token, err := w.Collect(t.Context(), here, secret)
		return token, err
	}

	code, secret := ask("")
	_, choices, err := w.Review(here, members, " "+strings.ToLower(strings.ReplaceAll(code, "-", "\u2013")))
	check(t, err)
	if token, err := collect(secret); token != "" || err != nil || len(choices) != 2 {
		t.Fatalf("before an answer: %q, %v, with the choices %v", token, err, choices)
	}
	wantFault(t, w.Approve(here, nil, code, "acme"), fault.Unauthorized, "Sign in")
	wantFault(t, w.Approve(here, members, code, "other"), fault.Invalid, "Choose")
	check(t, w.Approve(here, members, code, "acme"))
	wantFault(t, w.Approve(here, members, code, auth.DefaultOrg), fault.NotFound, "No login")
	_, err = collect(code)
	wantFault(t, err, fault.Gone, "roost login")
	token, err := collect(secret)
	check(t, err)
	p, err := w.tokens.Check(t.Context(), token)
	if err != nil || p.Org != "acme" || p.Role != auth.RoleMember || p.Name != "login on laptop" || time.Until(p.Expires).Round(time.Hour) != time.Hour {
		t.Errorf("the token is %+v, %v", p, err)
	}
	_, err = collect(secret)
	wantFault(t, err, fault.Gone, "roost login")

	code, secret = ask("acme")
	wantFault(t, w.Approve(here, members, code, auth.DefaultOrg), fault.Invalid, "Choose")
	check(t, w.Deny(here, members, code))
	_, err = collect(secret)
	wantFault(t, err, fault.Forbidden, "denied")

	code, secret = ask("acme")
	check(t, w.Approve(here, members, code, "acme"))
	w.remove("acme", "dev@example.com")
	_, err = collect(secret)
	wantFault(t, err, fault.Forbidden, "not a member")
	code, _ = ask("acme")
	wantFault(t, w.Approve(here, w.Proven(proof.Value), code, "acme"), fault.Forbidden, "not a member")

	_, _, err = w.Ask(here, "Safe to approve", "")
	wantFault(t, err, fault.Invalid, "device")
}

func TestWaitingLoginsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPending()
		from := func(net, host int) Request {
			return Request{Source: netip.AddrFrom16([16]byte{0: 0x20, 1: 0x01, 2: 0x0d, 3: 0xb8, 6: byte(net >> 8), 7: byte(net), 15: byte(host)})}
		}
		first, secret, err := p.add(from(0, 0))
		check(t, err)
		for host := 1; host < maxPendingOfSource; host++ {
			_, _, err := p.add(from(0, host))
			check(t, err)
		}
		_, _, err = p.add(from(0, 200))
		wantFault(t, err, fault.OverLimit, "--with-token")
		for net := 1; len(p.bySecret) < maxPending; net++ {
			if _, _, err := p.add(from(net, 0)); fault.KindOf(err) == fault.OverLimit {
				t.Fatalf("refused at %d", len(p.bySecret))
			}
		}
		_, _, err = p.add(from(2*maxPending, 0))
		wantFault(t, err, fault.OverLimit, "too many")

		for range maxWrongCodes {
			_, err := p.answer("clumsy", "AAAA-AAAA", nil)
			wantFault(t, err, fault.NotFound, "No login")
		}
		_, err = p.answer("clumsy", first.Code, nil)
		wantFault(t, err, fault.OverLimit, "wrong codes")
		_, err = p.answer("careful", first.Code, nil)
		check(t, err)

		time.Sleep(stepLifetime + time.Second)
		_, err = p.answer("clumsy", first.Code, nil)
		wantFault(t, err, fault.NotFound, "No login")
		_, err = p.collect(secret)
		wantFault(t, err, fault.Gone, "expired")
		if _, _, err = p.add(from(0, 0)); err != nil || len(p.bySecret) != 1 {
			t.Errorf("after their time, %d are left: %v", len(p.bySecret), err)
		}
	})
}
