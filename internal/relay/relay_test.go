package relay

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/goleak"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
)

// whoCalls answers as /v1/server does, with the caller in place of the version.
func whoCalls(w http.ResponseWriter, r *http.Request) {
	caller, relayed := CallerOf(r.Context())
	fmt.Fprintf(w, `{"version": "%t %s %s %s"}`, relayed, caller.Principal.Name, caller.Via, r.Header.Get("Roost-Org"))
}

func start(t testing.TB, api http.HandlerFunc) *Relay {
	r := New(slog.New(slog.DiscardHandler))
	r.Start(api)
	t.Cleanup(r.Close)
	return r
}

func TestEachClientIsItsOwnCaller(t *testing.T) {
	r := start(t, whoCalls)
	outside := httptest.NewServer(http.HandlerFunc(whoCalls))
	defer outside.Close()
	stranger, _ := client.New(outside.URL, "")
	for want, c := range map[string]*client.Client{
		"true a ssh acme":    r.Client(Caller{Principal: auth.Principal{Name: "a", Org: "acme"}, Via: "ssh"}),
		"true b mcp default": r.Client(Caller{Principal: auth.Principal{Name: "b", Org: "default"}, Via: "mcp"}),
		"false   ":           stranger,
	} {
		if info, err := c.ServerInfo(t.Context()); err != nil || info.Version != want {
			t.Errorf("got %q, %v; want %q", info.Version, err, want)
		}
	}
}

func TestCloseBreaksAHijackedConnection(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	taken, failed := make(chan struct{}), make(chan error)
	r := start(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		close(taken)
		_, _ = io.Copy(io.Discard, conn)
	})
	c := r.Client(Caller{})
	go func() { failed <- c.Health(t.Context()) }()
	<-taken
	r.Close()
	if <-failed == nil || c.Health(t.Context()) == nil {
		t.Error("a request has succeeded after Close")
	}
}

func BenchmarkRequest(b *testing.B) {
	c := start(b, whoCalls).Client(Caller{})
	for b.Loop() {
		if _, err := c.ServerInfo(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}
