package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/testnet"
	"github.com/roostvm/roost/internal/undo"
)

const (
	siteName, siteAddr = "site.test", "198.51.100.7"
	downloadMiB        = 256
	connectionsPerRun  = 200
)

// connecting prints the seconds that one connection takes on average, from the query
// for its name to the answer to its request.
var connecting = fmt.Sprintf(`
import socket, time
start = time.perf_counter()
for _ in range(%[2]d):
    with socket.create_connection((socket.gethostbyname("%[1]s"), 80)) as s:
        s.sendall(b"HEAD / HTTP/1.1\r\nHost: %[1]s\r\n\r\n")
        assert s.recv(4096).startswith(b"HTTP/1.1 200")
print((time.perf_counter() - start) / %[2]d)`, siteName, connectionsPerRun)

// closedNet is the testnet.T of a measure.
type closedNet struct {
	*undo.Stack
	dir string
}

func (closedNet) Helper() {}

func (n closedNet) TempDir() string {
	dir, err := os.MkdirTemp(n.dir, "net")
	if err != nil {
		log.Panic(err)
	}
	return dir
}

func (n closedNet) Cleanup(f func()) {
	n.Push(func() error {
		f()
		return nil
	})
}

func (closedNet) Errorf(format string, args ...any) { log.Printf(format, args...) }
func (closedNet) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

// siteMachine returns a machine on a server of its own, whose network leads only to
// a site that answers at once.
func (b *benchmark) siteMachine() (*bench.Machine, error) {
	t := closedNet{&b.afterMeasure, b.dir}
	net, authority, mebibyte := testnet.New(t), testnet.NewAuthority(t), make([]byte, 1<<20)
	site := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < downloadMiB && r.Method == http.MethodGet; i++ {
			_, _ = w.Write(mebibyte) // curl counts the bytes
		}
	})
	net.DNS().Set(siteName, siteAddr)
	net.ServeHTTP(siteAddr+":80", site)
	net.ServeHTTPS(siteAddr+":443", authority.Issue(siteName), site)
	_, lab, err := b.ownServer(devserver.Options{
		Isolation: "gvisor", Args: []string{"--resolver", testnet.DNSAddr}, Namespace: net.Namespace(), HTTP: net.HTTPClient(),
	})
	if err != nil {
		return nil, err
	}
	m, err := lab.New(b.ctx, 0)
	if err != nil {
		return nil, err
	}
	return m, m.Files().WriteFile(b.ctx, "authority.pem", authority.PEM, 0o644)
}

// policyOf returns that many rules of every kind, of which the last allows the site.
func policyOf(count int) (p client.NetworkPolicy) {
	for i := range count {
		rule := client.NetworkRule{Action: "allow"}
		switch {
		case i == count-1:
			rule.Domain = siteName
		case i%3 == 0:
			rule.Domain = fmt.Sprintf("host%d.test", i)
		case i%3 == 1:
			rule.Domain, rule.Ports = fmt.Sprintf("*.zone%d.test", i), []client.PortRange{{First: 443}}
		default:
			rule.CIDR = fmt.Sprintf("198.18.%d.%d/32", i/256, i%256)
		}
		p.Rules = append(p.Rules, rule)
	}
	return p
}

func (b *benchmark) egress() (rows []row, _ error) {
	m, err := b.siteMachine()
	if err != nil {
		return nil, err
	}
	// One machine takes the policies in turn, so that nothing else differs.
	under := func(rules int, f func() error) bench.Trial {
		return func(c *bench.Clock) error {
			return errors.Join(m.NetworkPolicy().Set(b.ctx, policyOf(rules)), m.Answer(b.ctx), c.Time(f))
		}
	}
	for _, scheme := range []string{"https", "http"} {
		download := func() error {
			return m.Script(b.ctx, fmt.Sprintf(`test "$(curl -sS --cacert authority.pem -o /dev/null -w '%%{size_download}' %s://%s/)" = %d`, scheme, siteName, downloadMiB<<20))
		}
		r, err := b.interleave(b.runs.Long(), under(10, download), under(0, download))
		if err != nil {
			return nil, err
		}
		// 0.8 times the speed is 1.25 times the time.
		rows = append(rows, compare(fmt.Sprintf("Download of %d MiB by %s under a policy", downloadMiB, strings.ToUpper(scheme)), r[0].Took, "no policy", r[1].Took, 1.25))
	}
	var many, few bench.Samples
	connect := func(into *bench.Samples) func() error {
		return func() error {
			out, err := m.Command(b.ctx, "python3", "-c", connecting).CombinedOutput()
			seconds, notNumber := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
			if err := errors.Join(err, notNumber); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			*into = append(*into, time.Duration(seconds*float64(time.Second)))
			return nil
		}
	}
	if _, err := b.interleave(b.runs.Quick(), under(10_000, connect(&many)), under(10, connect(&few))); err != nil {
		return nil, err
	}
	return append(rows, compare("Lookup, connection and request under 10,000 rules", many[1:], "10 rules", few[1:], 1.2)), nil
}
