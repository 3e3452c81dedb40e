package webhook

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

const org = "acme"

type fixture struct {
	*testing.T
	*Service
	dir string
	raw *sql.DB
	// resign ends the deliveries that lead has begun.
	resign func()
}

func (f *fixture) lead() {
	ctx, cancel := context.WithCancel(f.Context())
	var leading sync.WaitGroup
	leading.Go(func() { f.Deliver(ctx) })
	f.resign = func() {
		cancel()
		leading.Wait()
	}
}

func (f *fixture) Close() {
	f.resign()
	f.Service.Close()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start runs a service that retries after pause, and whose guard refuses everything.
func start(t *testing.T, pause time.Duration) *fixture {
	t.Helper()
	t.Parallel()
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	db := must(store.Open(t.Context(), filepath.Join(dir, "db")))
	f := &fixture{T: t, dir: dir, raw: must(sql.Open("sqlite", filepath.Join(dir, "db")+"?_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)"))}
	must(f.raw.Exec(`INSERT INTO organizations (name) VALUES ('acme')`))
	f.Service = must(open(t.Context(), Config{
		Store: db, Journal: journal.Open(db, log), Secrets: secret.At(filepath.Join(dir, "key")), Log: log, Attempted: func(string, Result) {},
		Dialer: &net.Dialer{Control: func(string, string, syscall.RawConn) error { return errors.New("refused") }},
	}, func(int64) time.Duration { return pause }))
	f.lead()
	t.Cleanup(func() {
		f.Close()
		f.cfg.Journal.Close()
		f.raw.Close()
		db.Close()
	})
	return f
}

func (f *fixture) emit(types ...string) {
	for _, kind := range types {
		f.cfg.Journal.Emit(journal.Event{Org: org, Type: kind})
	}
}

func (f *fixture) await(name string, happened func(Info) bool) Info {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		infos := must(f.List(f.Context(), org))
		info := infos[slices.IndexFunc(infos, func(info Info) bool { return info.Name == name })]
		if happened(info) {
			return info
		} else if time.Now().After(deadline) {
			f.Fatalf("gave up at %+v", info)
		}
	}
}

func caughtUp(info Info) bool { return info.Behind == 0 }

// endpoint verifies each request, and answers with its status.
type endpoint struct {
	status atomic.Int32
	// stall, if set, takes a value for the next request, which gets no answer.
	stall atomic.Pointer[chan struct{}]
	mu    sync.Mutex
	ids   []string // of all requests
	taken []string // the events that got a 200
}

func (f *fixture) endpoint(name string, status int32, types ...string) *endpoint {
	e := &endpoint{}
	e.status.Store(status)
	var verifier atomic.Pointer[standard.Webhook]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var p payload
		if err := errors.Join(verifier.Load().Verify(body, r.Header), json.Unmarshal(body, &p)); err != nil || r.URL.Path != "/path-secret" {
			f.Errorf("a request to %s: %v", r.URL, err)
		}
		if stalled := e.stall.Swap(nil); stalled != nil {
			*stalled <- struct{}{}
			<-r.Context().Done()
			return
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		status := int(e.status.Load())
		if e.ids = append(e.ids, r.Header.Get("webhook-id")); status == http.StatusOK {
			e.taken = append(e.taken, fmt.Sprint(p.Data.ID, " ", p.Type))
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	f.Cleanup(server.Close)
	info := must(f.Create(f.Context(), org, Options{Name: name, URL: server.URL + "/path-secret", Types: types, ByOperator: true}))
	verifier.Store(must(standard.NewWebhook(info.Secret)))
	return e
}

func (e *endpoint) want(t *testing.T, taken ...string) {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Equal(e.taken, taken) {
		t.Errorf("the endpoint took %q, want %q", e.taken, taken)
	}
}

func TestDeliversNewEventsOfItsTypesAndOrganization(t *testing.T) {
	f := start(t, time.Hour)
	f.emit("machine.created")
	every, some := f.endpoint("every", 200), f.endpoint("some", 200, "checkpoint")
	f.cfg.Journal.Emit(journal.Event{Org: store.DefaultOrg, Type: "checkpoint.deleted"})
	f.emit("checkpoint.created", "machine.paused")
	f.await("every", caughtUp)
	if info := f.await("some", caughtUp); info.Delivered != 1 || info.Secret != "" {
		t.Errorf("got %+v", info)
	}
	every.want(t, "2 checkpoint.created", "3 machine.paused")
	some.want(t, "2 checkpoint.created")
	if strings.Contains(string(must(os.ReadFile(filepath.Join(f.dir, "db-wal")))), "path-secret") {
		t.Error("the URL is stored in the clear")
	}
}

func TestRetriesInOrderUnderOneIDAcrossARestart(t *testing.T) {
	f := start(t, time.Millisecond)
	e := f.endpoint("hook", http.StatusTemporaryRedirect)
	f.emit("machine.created", "machine.paused")
	if info := f.await("hook", func(info Info) bool { return info.Failures >= 3 }); info.Behind != 2 || !strings.Contains(info.LastError, "redirects") {
		t.Errorf("got %+v", info)
	}
	// A request that was still on its way would get the 200 below, and rightly be sent again.
	stalled := make(chan struct{})
	e.stall.Store(&stalled)
	<-stalled
	f.Close()
	f.emit("machine.destroyed")
	f.Service = must(open(t.Context(), f.cfg, f.backoff))
	f.lead()
	e.status.Store(200)
	if info := f.await("hook", caughtUp); info.Failures != 0 || info.Delivered != 3 {
		t.Errorf("got %+v", info)
	}
	e.want(t, "1 machine.created", "2 machine.paused", "3 machine.destroyed")
	if ids := slices.Compact(e.ids); len(ids) != 3 {
		t.Errorf("the requests had the ids %q", ids)
	}
}

func TestSilentAndEndlessEndpointsHoldUpNobody(t *testing.T) {
	f := start(t, time.Hour)
	reached := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/silent" {
			close(reached)
			<-r.Context().Done()
		}
		for r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 1<<16))
		}
	}))
	defer server.Close()
	for _, name := range []string{"silent", "endless"} {
		must(f.Create(t.Context(), org, Options{Name: name, URL: server.URL + "/" + name, ByOperator: true}))
	}
	f.emit("machine.created")
	<-reached
	f.emit("machine.paused")
	f.await("endless", caughtUp)
	if info := f.await("silent", func(Info) bool { return true }); info.Failures != 0 || info.Behind != 2 {
		t.Errorf("the other had to wait until %+v", info)
	}
	if err := f.Delete(t.Context(), org, "silent"); err != nil {
		t.Fatal(err)
	}
}

func TestPingThatArrivesEndsThePause(t *testing.T) {
	f := start(t, time.Hour)
	e := f.endpoint("hook", 500)
	f.emit("machine.created")
	f.await("hook", func(info Info) bool { return info.Failures == 1 })
	if got := must(f.Test(t.Context(), org, "hook")); got.OK || got.Status != 500 {
		t.Errorf("got %+v", got)
	}
	e.status.Store(200)
	must(f.Test(t.Context(), org, "hook"))
	f.await("hook", caughtUp)
	e.want(t, "0 webhook.ping", "1 machine.created")
}

func TestOldEventIsAbandonedAfterAFailure(t *testing.T) {
	f := start(t, time.Millisecond)
	e := f.endpoint("hook", 400)
	f.cfg.Journal.Emit(journal.Event{Org: org, Type: "machine.created", Time: time.Now().Add(-patience - time.Minute)})
	f.emit("machine.paused")
	f.await("hook", func(info Info) bool { return info.Failures >= 3 })
	e.status.Store(200)
	if info := f.await("hook", caughtUp); info.Abandoned != 1 {
		t.Errorf("got %+v", info)
	}
	e.want(t, "2 machine.paused")
}

func TestNewOrganizationDoesNotInheritAWebhook(t *testing.T) {
	f := start(t, time.Millisecond)
	old := f.endpoint("hook", 200)
	must(f.raw.Exec(`DELETE FROM organizations WHERE name = 'acme'; INSERT INTO organizations (name) VALUES ('acme')`))
	f.endpoint("hook", 200)
	f.emit("machine.created")
	f.await("hook", caughtUp)
	f.Close()
	old.want(t)
}

func TestOnlyTheOperatorsWebhookPassesTheGuard(t *testing.T) {
	f := start(t, time.Hour)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	if _, err := f.Create(t.Context(), org, Options{Name: "address", URL: server.URL}); !errors.Is(err, errForbidden) {
		t.Errorf("an address gave %v", err)
	}
	byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	must(f.Create(t.Context(), org, Options{Name: "operator", URL: byName, ByOperator: true}))
	must(f.Create(t.Context(), org, Options{Name: "admin", URL: byName}))
	allowed, refused := must(f.Test(t.Context(), org, "operator")), must(f.Test(t.Context(), org, "admin"))
	if !allowed.OK || refused.Error != errForbidden.Error() || requests.Load() != 1 {
		t.Errorf("got %+v and %+v, with %d requests", allowed, refused, requests.Load())
	}
}

func TestBadWebhooksAreRefused(t *testing.T) {
	f := start(t, time.Hour)
	const url = "http://localhost/secret"
	for _, options := range []Options{
		{Name: url, URL: url}, {Name: "a"}, {Name: "a", URL: "localhost/secret"}, {Name: "a", URL: "file:///secret"},
		{Name: "a", URL: "http://localhost:99999/secret"}, {Name: "a", URL: url + "\nx"}, {Name: "a", URL: url, Types: []string{"crashed"}},
	} {
		if _, err := f.Create(t.Context(), org, options); fault.KindOf(err) != fault.Invalid || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v gave %v", options, err)
		}
	}
	for i := range maxPerOrg {
		must(f.Create(t.Context(), org, Options{Name: fmt.Sprint("hook-", i), URL: url}))
	}
	for name, want := range map[string]fault.Kind{"hook-0": fault.Conflict, "more": fault.OverLimit} {
		if _, err := f.Create(t.Context(), org, Options{Name: name, URL: url}); fault.KindOf(err) != want {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if err := f.Delete(t.Context(), store.DefaultOrg, "hook-0"); fault.KindOf(err) != fault.NotFound {
		t.Errorf("another organization's delete gave %v", err)
	}
}

func TestBackoff(t *testing.T) {
	for failures, want := range map[int64]time.Duration{1: time.Second, 4: 8 * time.Second, 11: maxPause, 1 << 40: maxPause} {
		if got := backoff(failures); got > want || got < want*4/5 {
			t.Errorf("the pause after %d failures is %v", failures, got)
		}
	}
}
