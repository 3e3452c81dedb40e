package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// a.test and b.test share the first address, and c.test has the second.
const egressShared, egressOther, egressPrivate = "198.51.100.7", "198.51.100.8", "10.9.0.7"

// egressSite is a server whose test hosts answer with the name that was asked for.
type egressSite struct {
	*site
	names *testnet.DNS
	// streams counts the open requests for /stream, which never end by themselves.
	streams atomic.Int64
}

func newEgressSite(t *testing.T, isolation string) (*egressSite, *testnet.Authority) {
	s := &egressSite{site: newSite(t, roosttest.Options{Isolation: isolation, Args: []string{"--resolver", testnet.DNSAddr}})}
	s.names = s.net.DNS()
	for name, addr := range map[string]string{"a.test": egressShared, "b.test": egressShared, "c.test": egressOther, "inner.test": egressPrivate} {
		s.names.Set(name, addr)
	}
	authority, handler := testnet.NewAuthority(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Host)
		if r.URL.Path == "/stream" {
			s.streams.Add(1)
			defer s.streams.Add(-1)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	for _, addr := range []string{egressShared, egressOther, egressPrivate} {
		s.net.ServeHTTP(addr+":80", handler)
		s.net.ServeHTTPS(addr+":443", authority.Issue("a.test", "b.test", "c.test", "inner.test", addr), handler)
	}
	return s, authority
}

func allowing(domains ...string) (p client.NetworkPolicy) {
	for _, domain := range domains {
		p.Rules = append(p.Rules, client.NetworkRule{Domain: domain, Action: "allow"})
	}
	return p
}

// wantFetches runs curl with each set of arguments, and compares what it prints with
// the words of want, where - is a failure.
func (b box) wantFetches(want string, arguments ...string) {
	b.t.Helper()
	var script strings.Builder
	for _, a := range arguments {
		fmt.Fprintf(&script, "curl -s --max-time 60 --cacert ~/authority.pem %s || printf -; printf ' '\n", a)
	}
	b.want(script.String(), want)
}

func (b box) egressRecords() (all []string) {
	b.t.Helper()
	report, err := b.Egress(b.ctx())
	must(b.t, err)
	for _, r := range report.Records {
		all = append(all, strings.TrimSpace(fmt.Sprintf("%s:%d %s", r.Host, r.Port, r.Reason)))
	}
	return all
}

func (b box) wantEgress(records ...string) {
	b.t.Helper()
	all := b.egressRecords()
	for _, want := range records {
		if !slices.Contains(all, want) {
			b.t.Errorf("the records are %q, without %q", all, want)
		}
	}
}

func (b box) wantPolicy(source string, rules int) {
	b.t.Helper()
	if p, err := b.NetworkPolicy().Get(b.ctx()); err != nil || p.Source != source || len(p.Rules) != rules {
		b.t.Fatalf("the policy of %s is %+v, %v; want %d rules from %s", b.Name(), p, err, rules, source)
	}
}

func TestEgressPolicy(t *testing.T) {
	t.Parallel()
	egressPolicy(t, "gvisor")
}

func egressPolicy(t *testing.T, isolation string) {
	s, authority := newEgressSite(t, isolation)
	b := s.createWith("m", client.MachineOptions{NetworkPolicy: new(allowing("A.test.", "inner.test"))})
	must(t, b.Files().WriteFile(b.ctx(), "authority.pem", authority.PEM, 0o644))
	for _, step := range []func(*egressSite, box){egressRules, egressChanges, egressThroughTime, egressDefault, egressEdits, egressSSH} {
		step(s, b)
	}
}

func egressRules(s *egressSite, b box) {
	b.wantFetches("a.test a.test - - - - - - -", "https://a.test", "http://a.test", "https://b.test", "https://inner.test", "http://"+egressOther,
		"--resolve b.test:443:"+egressShared+" https://b.test", "-H 'Host: b.test' http://a.test", "https://"+egressShared, "-x http://a.test:80 https://b.test")
	if s.names.Asked("b.test") {
		s.t.Error("the resolver was asked for a name that is not allowed")
	}
	b.wantEgress("a.test:443", "a.test:80", "b.test:0 not_allowed", "inner.test:443 private_address", egressOther+":80 direct_address",
		"b.test:443 name_mismatch", "b.test:80 name_mismatch", "a.test:443 no_name")

	b.want("cat /.sprite/policy/network.json", `{"rules":[{"domain":"a.test","action":"allow"},{"domain":"inner.test","action":"allow"}]}`)
	b.want(`{ echo >/.sprite/policy/network.json; } 2>/dev/null || echo read-only
		echo '{"rules":[]}' | sudo tee /.sprite/policy/network.json >/dev/null
		curl -s -o /dev/null -w '%{http_code}' --unix-socket /.sprite/api.sock -d '{"rules":[]}' http://sprite/v1/policy/network`, "read-only\n404")
	if err := b.NetworkPolicy().Set(b.ctx(), allowing("c.test", "http://b.test")); !errors.Is(err, client.ErrInvalid) {
		s.t.Errorf("a bad policy gave %v", err)
	}
	b.wantFetches("a.test -", "http://a.test", "http://c.test")
}

func egressChanges(s *egressSite, b box) {
	must(s.t, b.NetworkPolicy().Reset(b.ctx()))
	for _, host := range []string{"a.test", "b.test"} {
		b.detach(fmt.Sprintf("curl -sN -o %s --cacert authority.pem https://%[1]s/stream; touch /dev/shm/%[1]s", host))
	}
	await(s.t, "both streams", func() bool { return s.streams.Load() == 2 })
	// What is still on its way to the guest would resume it.
	b.want("until test -s a.test -a -s b.test; do sleep 0.05; done; cat a.test b.test", "a.testb.test")
	b.pause()
	must(s.t, b.NetworkPolicy().Set(b.ctx(), allowing("a.test")))
	await(s.t, "one stream to be cut", func() bool { return s.streams.Load() == 1 })
	b.wantEgress("b.test:443 not_allowed")
	if state := b.info().State; state != client.Paused {
		s.t.Errorf("after a change of its policy, the machine is %s", state)
	}
	b.want("until test -e /dev/shm/b.test; do sleep 0.05; done; ls /dev/shm; cat /.sprite/policy/network.json", "b.test\n"+`{"rules":[{"domain":"a.test","action":"allow"}]}`)
}

func egressThroughTime(s *egressSite, b box) {
	// curl sends no query with --resolve, like a program that has kept the address.
	const kept = "--resolve a.test:443:" + egressShared + " https://a.test"
	must(s.t, b.NetworkPolicy().Set(b.ctx(), allowing()))
	open := b.checkpoint(client.CheckpointOptions{})
	b.hibernate()
	must(s.t, b.NetworkPolicy().Set(b.ctx(), allowing("a.test")))
	b.awaitState(client.Hibernated)
	b.wantFetches("a.test -", kept, "http://c.test")
	b.restore(open)
	b.wantFetches("a.test -", kept, "http://c.test")

	twin := b.fork("copy")
	if records := twin.egressRecords(); len(records) > 0 {
		s.t.Errorf("a new copy has the records %q", records)
	}
	twin.wantFetches("a.test -", kept, "http://c.test")
	twin.wantPolicy("machine", 1)
	must(s.t, twin.Destroy(b.ctx()))

	before := b.egressRecords()
	must(s.t, s.Stop())
	s.Restart()
	b.wantEgress(before...)
	b.wantFetches("a.test -", kept, "http://c.test")
}

func egressDefault(s *egressSite, b box) {
	fallback := s.Client.DefaultNetworkPolicy()
	must(s.t, fallback.Set(b.ctx(), allowing("b.test")))
	b.wantFetches("a.test -", "http://a.test", "http://b.test")
	must(s.t, b.NetworkPolicy().Reset(b.ctx()))
	b.wantFetches("- b.test", "http://a.test", "http://b.test")
	must(s.t, fallback.Set(b.ctx(), allowing("c.test")))
	b.wantFetches("- c.test", "http://b.test", "http://c.test")
	s.Restart()
	b.wantPolicy("organization", 1)

	s.importBusybox()
	const fetch = "busybox wget -q -O - http://"
	img, _ := s.build("built", "FROM busybox\nRUN "+fetch+"c.test && ! "+fetch+"a.test && mkdir -p /etc/apk && echo http://a.test/main >/etc/apk/repositories",
		client.BuildOptions{MemoryBytes: 512 << 20})
	if !slices.Equal(img.Config.PackageHosts, []string{"a.test"}) {
		s.t.Errorf("the image records the hosts %q", img.Config.PackageHosts)
	}
	built := s.createWith("built", client.MachineOptions{Image: "built"})
	built.sh("echo http://b.test/main >/etc/apk/repositories")
	must(s.t, built.NetworkPolicy().Set(b.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Include: "defaults"}}}))
	built.want("for host in a b c; do "+fetch+"$host.test 2>/dev/null || printf ' -'; done", "a.test - -")

	must(s.t, b.NetworkPolicy().Set(b.ctx(), client.NetworkPolicy{}))
	b.wantPolicy("machine", 0)
	b.wantFetches("a.test "+egressOther, "http://a.test", "http://"+egressOther)
	must(s.t, errors.Join(fallback.Reset(b.ctx()), b.NetworkPolicy().Reset(b.ctx())))
	b.wantPolicy("none", 0)
}

func egressEdits(s *egressSite, b box) {
	const editors = 8
	var all sync.WaitGroup
	for i := range editors {
		all.Go(func() {
			if _, err := b.NetworkPolicy().Edit(s.t.Context(), client.PolicyEdit{Add: allowing(fmt.Sprintf("h%d.test", i)).Rules}); err != nil {
				s.t.Error(err)
			}
		})
	}
	all.Wait()
	b.wantPolicy("machine", editors)
}
