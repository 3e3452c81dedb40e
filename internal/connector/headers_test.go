package connector

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

const filled = "Bearer ${e2b.secrets.Token}"

func forAPI(name, value string) HeaderRules { return HeaderRules{"api.example.com": {{name: value}}} }

// give replaces the machine's headers.
func (r *rig) give(rules HeaderRules) *Headers {
	r.Helper()
	h, err := r.SealHeaders(org, rules)
	r.must(err)
	r.self.Store(&Machine{Org: org, Name: "web", Headers: h})
	r.Review(org)
	return h
}

func (r *rig) keep(name, value string) {
	r.Helper()
	_, err := r.CreateSecret(r.Context(), org, name, value, nil)
	r.must(err)
}

func TestHeadersFollowTheirSecret(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.give(forAPI("authorization", filled))
		r.wantRefused(http.StatusBadGateway, `no secret \"Token\"`, "GET "+api)
		r.keep("TOKEN", "\ufeff"+key+"\r\n")
		r.wantAuthorization("Bearer "+key, "GET "+api, "Authorization: Bearer mine", "Connection: ")
		r.wantAuthorization("", "GET https://other.example.com")
		r.wantAuthorization("", "GET "+api+":8443")
		r.wantRefused(http.StatusForbidden, "never gets them", "TRACE "+api)

		// A value is not searched for references.
		_, err := r.UpdateSecret(r.Context(), org, "token", "${e2b.secrets.other}", nil)
		r.must(err)
		r.wantAuthorization("Bearer ${e2b.secrets.other}", "GET "+api)
		r.open(r.cfg)
		r.wantAuthorization("Bearer ${e2b.secrets.other}", "GET "+api)

		_, err = r.DeleteSecret(r.Context(), org, "token")
		r.must(err)
		r.wantRefused(http.StatusBadGateway, "was not sent", "GET "+api)
	})
}

func TestTheNarrowestHeaderRuleAloneCounts(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.give(HeaderRules{
		"*.com":            {{"X-Wide": "1", "X-Rule": "com"}},
		"*.Example.com":    {{"X-Rule": "first"}, {"x-rule": "wildcard"}},
		"api.example.com.": {{"X-Rule": "exact"}},
		"auth.example.com": {},
	})
	for host, want := range map[string]string{
		"api.example.com": "exact", "other.example.com": "wildcard", "auth.example.com": "mine" + "too", "api.github.com": "com1",
	} {
		h := r.passes("GET https://"+host, "X-Rule: mine", "X_rule: too").Header
		if got := h.Get("X-Rule") + h.Get("X-Wide") + h.Get("X_rule"); got != want {
			t.Errorf("%s got %q, want %q", host, got, want)
		}
	}
	if got := r.passes("GET "+api, "Connection: X-Rule").Header.Get("X-Rule"); got != "exact" {
		t.Errorf("the guest had the header dropped: %q", got)
	}
	r.wantRefused(http.StatusMisdirectedRequest, "another host", "GET "+api, "Host: other.example.com")
	if h := r.give(HeaderRules{"*.example.com": {}}); h.patternFor("example.com") != "" || h.patternFor("a.b.example.com") == "" {
		t.Error("a wildcard is for every depth, and not for the domain itself")
	}
}

func TestAnswersDoNotShowWhatHeadersHide(t *testing.T) {
	onBoth(t, func(r *rig) {
		const literal = "literal-credential"
		r.keep("token", key)
		h := r.give(HeaderRules{"api.example.com": {{"X-Key": filled, "Authorization": "Bearer " + literal, "Accept": "application/json"}}})
		if want := (HeaderRules{"api.example.com": {{"X-Key": filled, "Authorization": hiddenValue, "Accept": hiddenValue}}}); !reflect.DeepEqual(h.Shown, want) ||
			strings.Contains(h.Sealed, literal) {
			r.Errorf("it is stored as %+v", h)
		}
		r.handle(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("X-Echo", req.Header.Get("X-Key"))
			w.Header().Set("Set-Cookie", "session=1")
			fmt.Fprintln(w, req.Header.Get("X-Key"), req.Header.Get("Authorization"), req.Header.Get("Accept"))
		})
		got, stars := r.do("GET "+api), "Bearer "+strings.Repeat("*", len(key))
		if want := stars + " Bearer " + strings.Repeat("*", len(literal)) + " application/json\n"; got.text != want ||
			got.Header.Get("X-Echo") != stars || got.Header.Get("Set-Cookie") != "" {
			r.Errorf("the guest got %+v", got)
		}
	})
}

func TestHeadersDoNotGetAroundAConnector(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.add(Options{Settings: Settings{Policy: Policy{Methods: []string{"GET"}}}})
	r.give(forAPI("X-Tenant", "acme"))
	if h := r.passes("GET " + api).Header; h.Get("X-Tenant") != "acme" || h.Get("Authorization") != "Bearer "+key {
		t.Errorf("with both, the upstream got %v", h)
	}
	r.give(forAPI("X-HTTP-Method-Override", "DELETE"))
	r.wantRefused(http.StatusForbidden, "could change the method", "GET "+api)
}

func TestAChangeOfHeadersCutsWhatItForbids(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.keep("token", key)
		for _, change := range []func(){
			func() { r.give(nil) },
			func() {
				_, err := r.DeleteSecret(r.Context(), org, "token")
				r.must(err)
			},
		} {
			r.give(forAPI("X-Key", filled))
			write, body := r.stream("/events", false)
			r.give(forAPI("X-Key", filled))
			write("still here\n")
			r.wantNext(body, "still here\n")
			change()
			if _, err := body.ReadByte(); err == nil || err == io.EOF || strings.Contains(err.Error(), "deadline") {
				r.Errorf("the stream gave %v", err)
			}
		}
	})
}

func TestBadHeadersAndSecretsAreRefusedUnquoted(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	check := func(err error, kind fault.Kind, want string) {
		t.Helper()
		if fault.KindOf(err) != kind || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), key) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, c := range []struct {
		rules HeaderRules
		want  string
	}{
		{HeaderRules{"*": nil}, "not a domain"},
		{HeaderRules{"203.0.113.7": nil}, "not a domain"},
		{HeaderRules{"a.test:8443": nil}, "not a domain"},
		{HeaderRules{"roost.internal": nil}, "not a domain"},
		{HeaderRules{"a.test": nil, "A.test": nil}, "twice"},
		{forAPI("host", "b.test"), "where a request goes"},
		{forAPI("X_Forwarded_Host", "b.test"), "where a request goes"},
		{forAPI("X-Key: "+key, ""), "no colon"},
		{forAPI("X-Key", key+"\nHost: b.test"), "line break"},
		{forAPI("X-Key", key+"${e2b.identity.tokens.aws}"), "does not issue"},
		{forAPI("X-Key", key+"${e2b.secret.a}"), "unknown placeholder"},
		{forAPI("X-Key", "${e2b.secrets.a"), "unknown placeholder"},
		{forAPI("X-Key", "${e2b.secrets."+key+"}"), "a secret's name"},
		{forAPI("X-Key", hiddenValue), "the real one"},
		{forAPI("X-Key", strings.Repeat("k", maxHeadersBytes)), "long values"},
	} {
		_, err := r.SealHeaders(org, c.rules)
		check(err, fault.Invalid, c.want)
	}

	r.keep("taken", strings.Repeat("k", maxSecretBytes))
	for _, c := range []struct {
		name, value, note string
		kind              fault.Kind
		want              string
	}{
		{"TAKEN", key, "", fault.Conflict, "already exists"},
		{"SEC_a", key, "", fault.Invalid, "a secret's name"},
		{"..", key, "", fault.Invalid, "a secret's name"},
		{"a", " \n", "", fault.Invalid, "empty"},
		{"a", key + "\nmore", "", fault.Invalid, "one line"},
		{"a", strings.Repeat("k", maxSecretBytes+1), "", fault.Invalid, "at most"},
		{"a", key, strings.Repeat("n", maxTextBytes+1), fault.Invalid, "metadata"},
	} {
		_, err := r.CreateSecret(r.Context(), org, c.name, c.value, map[string]string{"note": c.note})
		check(err, c.kind, c.want)
	}
	if list := r.ListSecrets(org); len(list) != 1 || len(r.ListSecrets("rival")) != 0 {
		t.Errorf("the secrets are %+v", list)
	}
	r.give(forAPI("X-Key", strings.Repeat("${e2b.secrets.taken}", 5)))
	r.wantRefused(http.StatusBadGateway, "have over", "GET "+api)
}
