package connector

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

func TestBadConnectorsAreRefusedWithoutQuotingTheSecret(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	for want, change := range map[string]func(*Options){
		"no provider":           func(o *Options) { o.Provider = "gitlub" },
		"not a valid name":      func(o *Options) { o.Name = key },
		"needs a base URL":      func(o *Options) { o.BaseURL = "" },
		"plain HTTP":            func(o *Options) { o.BaseURL = "http://api.example.com" },
		"no user, query":        func(o *Options) { o.BaseURL = api + "/?k=" + key },
		"no wildcard":           func(o *Options) { o.BaseURL = "https://*.example.com" },
		"no address":            func(o *Options) { o.BaseURL = "https://198.51.100.7" },
		"roost.internal":        func(o *Options) { o.BaseURL = "https://Roost.internal" },
		"one host's name":       func(o *Options) { o.BaseURL = "https://{token}.example.com" },
		"from 1 to 65535":       func(o *Options) { o.BaseURL = api + ":70000" },
		"segment of dots":       func(o *Options) { o.BaseURL = api + "/a/../b" },
		"cannot carry":          func(o *Options) { o.Auth.Name = "X-Key: " + key },
		"such as X-Api-Key":     func(o *Options) { o.Auth.Name = "host" },
		"no colon":              func(o *Options) { o.Auth = Auth{Method: InBasic, Name: "dev:" + key} },
		"parameter's name":      func(o *Options) { o.Auth = Auth{Method: InQuery, Name: "k=" + key} },
		"goes with {token}":     func(o *Options) { o.Auth.Method = InPath },
		"has no secret":         func(o *Options) { o.Key = " \r\n" },
		"one line":              func(o *Options) { o.Key = key + "\r\nX-More: 1" },
		"invisible":             func(o *Options) { o.Key = key + "\u200b" },
		"not a secret":          func(o *Options) { o.Key = "sk-roost-placeholder-openai" },
		"only with an OAuth":    func(o *Options) { o.RefreshToken = key },
		"give no value":         func(o *Options) { o.Env = []string{"K=" + key} },
		"needs a token URL":     func(o *Options) { o.OAuth = &OAuth{ClientID: "id", TokenURL: "http://auth.example.com"} },
		"and no *":              func(o *Options) { o.Policy.NamePrefix = "web-*" },
		"not an HTTP method":    func(o *Options) { o.Policy.Methods = []string{"GET,POST"} },
		"a * only at its end":   func(o *Options) { o.Policy.Blocked = []string{"/repos/*/keys"} },
		"is not an endpoint":    func(o *Options) { o.Policy.Allowed = []string{"repos"} },
		"without a query":       func(o *Options) { o.Policy.Blocked = []string{"/a?b=c"} },
		"a label is one line o": func(o *Options) { o.Policy.Labels = []string{""} },
	} {
		o := Options{Settings: Settings{BaseURL: api}, Secrets: Secrets{Key: key}}
		change(&o)
		if _, err := r.Create(t.Context(), org, o); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), key) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if list := r.List(org); len(list) > 0 {
		t.Errorf("kept %+v", list)
	}
}

func TestConnectorsLastAndChangeWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.add(Options{Name: "My API", Secrets: Secrets{Key: "\ufeff" + key + "\r\n"}})
	if first, second := r.add(Options{Settings: Settings{Provider: "OpenAI"}}), r.add(Options{Settings: Settings{Provider: "openai"}}); first.Name != "openai" || second.Name != "openai-2" {
		t.Errorf("the names are %s and %s", first.Name, second.Name)
	}
	if _, err := r.Create(t.Context(), org, Options{Name: "my-api", Settings: Settings{BaseURL: api}, Secrets: Secrets{Key: key}}); fault.KindOf(err) != fault.Conflict {
		t.Errorf("a name that is taken: %v", err)
	}
	if _, err := r.Get("rival", "my-api"); fault.KindOf(err) != fault.NotFound {
		t.Errorf("from another organization: %v", err)
	}
	for _, bad := range []Update{{Secrets: Secrets{Key: "second-key"}, Policy: &Policy{Allowed: []string{"bad"}}}, {Secrets: Secrets{Key: "\n"}}} {
		if _, err := r.Update(t.Context(), org, "my-api", bad); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: %v", bad, err)
		}
	}
	r.wantAuthorization("Bearer "+key, "GET "+api)
	_, err := r.Update(t.Context(), org, "my-api", Update{Secrets: Secrets{Key: "second-key"}, Description: new("tickets")})
	r.must(err)
	r.wantAuthorization("Bearer second-key", "GET "+api)

	before, authority := r.List(org), r.Authority()
	r.open(r.cfg)
	if after := r.List(org); !reflect.DeepEqual(before, after) || !bytes.Equal(authority, r.Authority()) {
		t.Errorf("a restart changed the authority, or %+v into %+v", before, after)
	}
	r.wantAuthorization("Bearer second-key", "GET "+api)
	r.wantNowhere("second-key")

	r.Forget(org)
	r.wantAuthorization("", "GET "+api)
}

func TestALostKeyCostsOnlyTheSecrets(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	c := r.add(Options{})
	r.must(os.Remove(filepath.Join(r.dir, "secret.key")))
	r.open(r.cfg)
	r.roots().AppendCertsFromPEM(r.Authority())
	r.wantRefused(502, "set the secret again", "GET "+api)
	_, err := r.Update(t.Context(), org, c.ID, Update{Secrets: Secrets{Key: key}})
	r.must(err)
	r.wantAuthorization("Bearer "+key, "GET "+api)
}
