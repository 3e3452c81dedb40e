package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/testnet"
)

// reaches reports whether the machine can open a TCP connection.
func (b box) reaches(host, port string) bool {
	b.t.Helper()
	err := b.Machine.Command(b.ctx(), "timeout", "20", "bash", "-c", fmt.Sprintf(": <>/dev/tcp/%s/%s", host, port)).Run()
	if status(err) < 0 {
		b.t.Fatal(err)
	}
	return err == nil
}

// Every address here is on a test host, or the server's own, in namespaces that
// the test made.
func TestAMachineReachesNeitherAnotherNorTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		for _, address := range []string{"198.51.100.7:8000", "10.9.0.7:8000", "10.8.0.7:8000"} {
			s.net.Listen(address)
		}
		api, err := url.Parse(s.URL)
		must(t, err)
		guest, gateway := network.GuestPrefix.Addr().String(), network.GatewayAddr.String()

		other := s.create("other")
		other.detach(`perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 8000, Listen => 9); 1 while $s->accept'`)
		await(t, "the other machine's server", func() bool { return other.reaches(guest, "8000") })

		b := s.create("m")
		for _, when := range []struct {
			name   string
			before func()
		}{{"at first", func() {}}, {"after a restart of the server", s.Restart}, {"after hibernation", b.hibernate}} {
			when.before()
			for _, c := range []struct {
				host, port string
				want       bool
			}{
				{"198.51.100.7", "8000", true},
				{"10.9.0.7", "8000", true},
				{"10.8.0.7", "8000", false},
				{guest, "8000", false},
				{gateway, "8000", false},
				{testnet.ServerAddr, api.Port(), false},
				{gateway, api.Port(), false},
				{"127.0.0.1", api.Port(), false},
			} {
				if got := b.reaches(c.host, c.port); got != c.want {
					t.Errorf("%s, reaching %s:%s is %v", when.name, c.host, c.port, got)
				}
			}
		}
		if !b.fork("copy").reaches("198.51.100.7", "8000") {
			t.Error("a copy has no way out")
		}
	}, "--listen", ":7700", "--allow-private", "10.9.0.0/16")
}

func TestNoTokenOrAWrongOneGets401(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		s.create("m")
		for _, header := range []string{"", "Bearer ", "Bearer wrong", "Bearer " + s.Token + "x", "Basic " + s.Token} {
			for _, route := range []string{"GET /v1/sprites", "DELETE /v1/sprites/m", "POST /v1/sprites/m/exec?cmd=true", "GET /v1/sprites/m/fs/read?path=/etc/passwd"} {
				method, path, _ := strings.Cut(route, " ")
				request, err := http.NewRequestWithContext(s.ctx(), method, s.URL+path, nil)
				must(t, err)
				request.Header.Set("Authorization", header)
				response, err := s.net.HTTPClient().Do(request)
				must(t, err)
				response.Body.Close()
				if response.StatusCode != http.StatusUnauthorized {
					t.Errorf("%s with %q: %s", route, header, response.Status)
				}
			}
		}
		s.box("m").want("echo still here", "still here")
	})
}

func TestBadInputIsRefusedWithTheWayForward(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		create := func(name string, options client.MachineOptions) error {
			_, err := s.Client.CreateMachine(s.ctx(), name, options)
			return err
		}
		for _, name := range []string{"Web", "1st", "a--b", "a-", "-a", "a_b", "a.b", "../x", "wéb", "a b", strings.Repeat("a", 64)} {
			wantRefusal(t, create(name, client.MachineOptions{}), client.ErrInvalid, "lowercase letters, digits and hyphens")
			_, err := b.Fork(b.ctx(), client.ForkOptions{Names: []string{name}})
			wantRefusal(t, err, client.ErrInvalid, "start with a letter")
		}
		wantRefusal(t, create("m", client.MachineOptions{}), client.ErrConflict, "already exists")
		for words, options := range map[string]client.MachineOptions{
			"cpus must be between":      {CPUs: 100_000},
			"memory must be between":    {MemoryBytes: 1 << 50},
			"between 128MiB":            {MemoryBytes: 1 << 20},
			"disk must be between":      {DiskBytes: 1 << 60},
			"processes must be between": {Processes: 1},
			"roost image pull":          {Image: "ubuntu"},
			"auto, gvisor, vm":          {Isolation: "none"},
			"environment variable":      {Env: map[string]string{"A=B": "c"}},
		} {
			wantRefusal(t, create("new", options), client.ErrInvalid, words)
		}
		wantRefusal(t, s.box("nobody").shell("true").Run(), client.ErrNotFound, "roost list")
		_, err := b.Restore(b.ctx(), "v7")
		wantRefusal(t, err, client.ErrNotFound, "roost checkpoint list m")
		wantRefusal(t, b.DeleteCheckpoint(b.ctx(), "v7"), client.ErrNotFound, "no checkpoint")
		_, err = b.Fork(b.ctx(), client.ForkOptions{Names: []string{"twin", "twin"}})
		wantRefusal(t, err, client.ErrInvalid, "given twice")
		_, err = b.CreateCheckpoint(b.ctx(), client.CheckpointOptions{Comment: strings.Repeat("x", 8<<20)})
		wantRefusal(t, err, client.ErrTooLarge, "")

		if names := s.names(); len(names) != 1 {
			t.Errorf("refusals left the machines %v", names)
		}
		s.wantNoLeaks()
	})
}
