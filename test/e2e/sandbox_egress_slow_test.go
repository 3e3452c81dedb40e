//go:build slow

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

func (c controlPlane) setNetwork(b sandboxBox, body string, status int) webAnswer {
	c.t.Helper()
	return c.ask("PUT "+b.path+"/network", body, status)
}

func (b sandboxBox) setNetwork(body string) {
	b.t.Helper()
	b.api.setNetwork(b, body, http.StatusNoContent)
}

// wantReach takes what a.test, b.test, c.test, the address of c.test and inner.test answer.
func (b sandboxBox) wantReach(want string) {
	b.t.Helper()
	b.wantFetches(want, "http://a.test", "http://b.test", "http://c.test", "http://"+egressOther, "http://inner.test")
}

func TestSlowSandboxEgress(t *testing.T) {
	t.Parallel()
	sandboxEgress(t, "gvisor")
}

func sandboxEgress(t *testing.T, isolation string) {
	const everything = "a.test b.test c.test " + egressOther + " -"
	s, _ := newEgressSite(t, isolation)
	member := s.keyHolder("default", client.RoleMember, client.TokenLimits{})
	b := member.newSandbox(`, "allow_internet_access": false, "network": {"allowOut": ["a.test", "inner.test", "10.0.0.0/8"]}`)
	b.wantReach("a.test - - - -")
	twin := b.forkBy(member)
	twin.wantReach("a.test - - - -")
	twin.wantDetail(`"allowInternetAccess":false,"network":{"allowOut":["a.test","inner.test","10.0.0.0/8"],"allowPublicTraffic":true}`)
	must(t, twin.Destroy(s.ctx()))

	b.setNetwork(`{}`)
	b.wantReach(everything)
	for _, host := range []string{"a.test", "c.test"} {
		b.detach("curl -sN http://" + host + "/stream")
	}
	await(t, "both streams", func() bool { return s.streams.Load() == 2 })
	b.setNetwork(`{"denyOut": ["198.51.100.0/24"], "allowOut": ["` + egressOther + `"]}`)
	await(t, "one stream to be cut", func() bool { return s.streams.Load() == 1 })
	member.setNetwork(b, `{"allowOut": ["a.test"]}`, http.StatusBadRequest).has("ALL_TRAFFIC")
	member.setNetwork(b, `{"deny_out": ["0.0.0.0/0"]}`, http.StatusBadRequest).has("unknown field")
	b.wantReach("- - c.test " + egressOther + " -")

	must(t, b.NetworkPolicy().Set(s.ctx(), allowing("b.test")))
	b.wantDetail(`"network":{"allowOut":["b.test"],"denyOut":["0.0.0.0/0"],`)

	// Only an allow list from a key with the action policy gets past the default.
	fallback := s.Client.DefaultNetworkPolicy()
	must(t, fallback.Set(s.ctx(), allowing("a.test", "c.test")))
	b.setNetwork(`{"denyOut": ["` + egressOther + `"]}`)
	b.wantReach("a.test - - - -")
	const two = `{"allowOut": ["a.test", "b.test"], "denyOut": ["0.0.0.0/0"]}`
	b.setNetwork(two)
	b.wantReach("a.test b.test - - -")

	agent := s.keyHolder("default", client.RoleMember, client.TokenLimits{Actions: []string{"read", "create", "exec"}})
	agent.setNetwork(b, `{}`, http.StatusForbidden).has("another key", "policy")
	own := agent.newSandbox(`, "network": ` + two)
	own.wantReach("a.test - - - -")
	copied := own.fork("copy")
	must(t, fallback.Set(s.ctx(), allowing("b.test", "c.test")))
	own.wantReach("- b.test - - -")
	s.Restart()
	copied.wantFetches("- b.test -", "http://a.test", "http://b.test", "http://c.test")
	own.setNetwork(`{"allowOut": ["0.0.0.0/0"], "denyOut": ["0.0.0.0/0"]}`)
	own.wantReach("- b.test c.test - -")
	own.wantDetail(`"allowOut":["b.test","c.test"]`)

	// What an admin has closed stays closed, even if it was closed before.
	own.setNetwork(`{"allow_internet_access": false}`)
	must(t, own.NetworkPolicy().Set(s.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "*", Action: "deny"}}}))
	agent.setNetwork(own, `{}`, http.StatusForbidden)
	s.keyHolder("default", client.RoleViewer, client.TokenLimits{}).setNetwork(own, `{}`, http.StatusForbidden)
	own.wantReach("- - - - -")
}

func TestSlowSandboxSecrets(t *testing.T) {
	t.Parallel()
	sandboxSecrets(t, "gvisor")
}

func sandboxSecrets(t *testing.T, isolation string) {
	ca := testnet.NewAuthority(t)
	s := newSite(t, roosttest.Options{Isolation: isolation, Args: []string{"--resolver", testnet.DNSAddr}, Env: []string{"SSL_CERT_FILE=" + ca.File}})
	s.net.DNS().Set("api.example.com", providersAddr)
	var arrived atomic.Pointer[string]
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived.Store(new(r.Header.Get("X-Key") + "," + r.Header.Get("Authorization")))
		fmt.Fprint(w, *arrived.Load())
	})
	s.net.ServeHTTPS(providersAddr+":443", ca.Issue("api.example.com"), echo)
	s.net.ServeHTTP(providersAddr+":80", echo)
	wantSent := func(b box, scheme, upstream, guest string) {
		t.Helper()
		arrived.Store(new("nothing"))
		got := b.sh("curl -s -H 'X-Key: own' " + scheme + "://api.example.com || echo failed")
		if !strings.Contains(got, guest) || *arrived.Load() != upstream {
			t.Fatalf("the host got %q and the guest %q; want %q and %q", *arrived.Load(), got, upstream, guest)
		}
	}
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	admin, member := s.keyHolder("default", client.RoleAdmin, client.TokenLimits{}), s.keyHolder("default", client.RoleMember, client.TokenLimits{})
	rival := s.keyHolder("acme", client.RoleAdmin, client.TokenLimits{})
	first, second, literal := rand.Text(), rand.Text(), rand.Text()
	stars := strings.Repeat("*", len(first))
	rules := `"rules": {"*.example.com": [{"transform": {"headers": {"X-Key": "${e2b.secrets.key}", "Authorization": "Bearer ` + literal + `"}}}]}`

	rival.ask("POST /secrets", `{"name": "key", "value": "the rival's"}`, http.StatusCreated)
	member.ask("POST /v2/sandboxes", sandboxWith(`, "network": {`+rules+`}`), http.StatusForbidden).has("any host", "admin")
	b := admin.newSandbox(`, "network": {` + rules + `}`)
	member.setNetwork(b, "{"+rules+"}", http.StatusForbidden)
	rival.setNetwork(b, `{}`, http.StatusNotFound)
	wantSent(b.box, "https", "nothing", "there is no secret")
	admin.ask("POST /secrets", `{"name": "Key", "value": "`+first+`"}`, http.StatusCreated).
		has(`{"secretID":"sec_`, `"name":"key","currentVersion":1,"metadata":{},"createdAt":"`, `"updatedAt":"`)
	wantSent(b.box, "https", first+",Bearer "+literal, stars+",Bearer "+stars)
	wantSent(b.box, "http", "own,", "own,")
	b.wantDetail(`"rules":{"*.example.com":[{"transform":{"headers":{"Authorization":"********","X-Key":"${e2b.secrets.key}"}}}]}`)

	admin.ask("POST /secrets/key", `{"value": "`+second+`"}`, http.StatusOK)
	wantSent(b.box, "https", second+",Bearer "+literal, stars)
	twin, machine := b.forkBy(member), b.fork("copy")
	s.Restart()
	wantSent(twin.box, "https", second+",Bearer "+literal, stars)
	wantSent(machine, "--insecure https", "own,", "own,")

	twin.setNetwork(`{"rules": {"api.example.com": [{"transform": {"headers": {"X-Key": "plain text"}}}]}}`)
	wantSent(twin.box, "https", "plain text,", "plain text,")
	admin.setNetwork(twin, `{"allow_internet_access": false, `+rules+`}`, http.StatusNoContent)
	wantSent(twin.box, "https", "nothing", "failed")

	wantSent(b.box, "https", second+",Bearer "+literal, stars)
	await(t, "the use to be audited", func() bool {
		page, err := s.Client.Audit(s.ctx(), client.AuditOptions{Operation: "connector.use", Machine: b.Name()})
		must(t, err)
		text, err := json.Marshal(page)
		must(t, err)
		return strings.Contains(string(text), `"secrets":"key"`)
	})
	b.startWitness(b.id)
	admin.ask("POST "+b.path+"/pause", "", http.StatusNoContent)
	records, _ := filepath.Glob(s.Data.Database() + "*")
	for control, paths := range map[string][]string{b.id: s.PoolFiles("snapshots"), "*.example.com": records, "listening on": {s.Data.Log()}} {
		if found := occurrences(t, paths, first, second, literal, control); !slices.Equal(found, []string{control}) {
			t.Errorf("%v hold %q, want only %q", paths, found, control)
		}
	}

	must(t, s.Client.DeleteOrganization(s.ctx(), "acme"))
	_, err = s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	s.keyHolder("acme", client.RoleAdmin, client.TokenLimits{}).ask("POST /secrets", `{"name": "key", "value": "anew"}`, http.StatusCreated)
}
