package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devhost/postgres"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// deadlines stands where the watchdog's process would.
type deadlines struct {
	holder string
	until  atomic.Int64
}

func (d *deadlines) Holder() string { return d.holder }

func (d *deadlines) Allow(until time.Duration) error {
	d.until.Store(int64(until))
	return nil
}

type testNode struct {
	*Cluster
	config   Config
	data     datadir.Dir
	database string
	dog      *deadlines
	stop     func()
}

func (n *testNode) store(t *testing.T, name string) *store.Store {
	db, err := store.OpenPostgres(t.Context(), n.database, name)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func (n *testNode) start(t *testing.T, id *Identity, role Role) *testNode {
	t.Helper()
	n.dog = &deadlines{holder: id.Name}
	n.config = Config{
		Identity: id, Store: n.store(t, id.Name), Secrets: secret.At(n.data.SecretKey()), Watchdog: n.dog, Role: role, Lease: time.Hour,
		Listen: "127.0.0.1:0", Address: "127.0.0.1", Waiting: func(error) {}, Lost: func() {}, Log: slog.New(slog.DiscardHandler),
		Welcome: func() (Welcome, error) { return Welcome{}, nil },
	}
	var err error
	n.Cluster, err = Open(t.Context(), n.config)
	must(t, err)
	t.Cleanup(n.Close)
	must(t, n.Thaw())
	n.stop = n.Serve(t.Context(), func() Report { return Report{} })
	return n
}

func foundOn(t *testing.T, server *postgres.Server, role Role) *testNode {
	t.Helper()
	database, err := server.NewDatabase()
	must(t, err)
	n := &testNode{data: datadir.Dir(t.TempDir()), database: database}
	id, err := Found(t.Context(), n.data, n.store(t, "a"), Applicant{Name: "a", Role: role}, false)
	must(t, err)
	return n.start(t, id, role)
}

func (n *testNode) token(t *testing.T, lifetime time.Duration) Token {
	t.Helper()
	token, _, err := n.NewToken(t.Context(), lifetime)
	must(t, err)
	return token
}

func (n *testNode) add(t *testing.T, name string, role Role) *testNode {
	t.Helper()
	joined := &testNode{data: datadir.Dir(t.TempDir()), database: n.database}
	id, _, err := Join(t.Context(), joined.data, n.token(t, time.Hour), Applicant{Name: name, Role: role})
	must(t, err)
	return joined.start(t, id, role)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func TestCluster(t *testing.T) {
	server, err := postgres.Start(postgres.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	a, foreign := foundOn(t, server, Worker), foundOn(t, server, All)
	t.Run("join", func(t *testing.T) { testJoin(t, a, foreign) })
	t.Run("connections", func(t *testing.T) { testConnections(t, a, foreign) })
	t.Run("leader", func(t *testing.T) { testLeader(t, a) })
	t.Run("fence", func(t *testing.T) { testFence(t, a) })
	t.Run("a database that has gone back", func(t *testing.T) { testRewound(t, server, a) })
}

func testJoin(t *testing.T, a, foreign *testNode) {
	ctx, token := t.Context(), a.token(t, time.Hour)
	join := func(token Token, name string) error {
		_, _, err := Join(ctx, datadir.Dir(t.TempDir()), token, Applicant{Name: name, Role: All})
		return err
	}
	misled := token
	misled.address = foreign.address
	wantError(t, join(misled, "x"), "not of the cluster that made the token")
	wantError(t, join(a.token(t, 0), "x"), "has expired")
	wantError(t, join(token, "local"), "not valid")
	must(t, join(token, "x"))
	wantError(t, join(token, "y"), "has been used")
	must(t, a.config.Store.Write(ctx, func(q *store.Queries) error {
		return q.PutUsageSubject(ctx, store.PutUsageSubjectParams{Org: store.DefaultOrg, ID: "image", Node: "x", Labels: "[]", StoredBytes: 1})
	}))
	must(t, a.Remove(ctx, "x"))
	if stored, err := a.config.Store.Read.StoredElsewhere(ctx, store.StoredElsewhereParams{Org: store.DefaultOrg, Node: "a"}); stored != 0 || err != nil {
		t.Errorf("a removed node counts for %d bytes (%v)", stored, err)
	}
	wantError(t, a.Remove(ctx, "a"), "the only node")

	_, err := Found(ctx, datadir.Dir(t.TempDir()), a.config.Store, Applicant{Name: "a"}, false)
	wantError(t, err, "holds a cluster already")
	_, err = Found(ctx, a.data, a.config.Store, Applicant{Name: "a"}, false)
	must(t, err)
	wantError(t, a.config.Identity.CheckDatabase(ctx, foreign.database), "another cluster")

	text := token.Text()
	if parsed, err := ParseToken(" " + strings.ToUpper(text[:50]) + "\r\n" + text[50:]); err != nil || parsed.Text() != text {
		t.Errorf("a token with a broken line: %v", err)
	}
	for _, bad := range []string{"", text[:len(text)-1], text + "a", text[:40] + text[41:]} {
		_, err := ParseToken(bad)
		wantError(t, err, "not a whole join token")
	}
}

func testConnections(t *testing.T, a, foreign *testNode) {
	ctx, b := t.Context(), a.add(t, "b", Worker)
	var served atomic.Int32
	a.Handle("echo", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		if r.FormValue("greeting") == "" {
			Refuse(w, fault.New(fault.NotFound, "%s sent %s%s", Caller(r.Context()), r.Host, r.URL.Path))
		} else if s, err := Accept(w); err == nil {
			defer s.Close()
			heard, _ := io.ReadAll(s)
			_, _ = io.WriteString(s, r.FormValue("greeting")+string(heard))
		}
	}))
	get := func(through http.RoundTripper) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://web.example//x", nil)
		must(t, err)
		request.Header.Set(serviceHeader, joinService) // as a user could
		response, err := through.RoundTrip(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		return refused(response).Error(), nil
	}
	if said, err := get(b.Transport("a", "echo")); said != "b sent web.example//x" {
		t.Errorf("got %q, %v", said, err)
	}
	if _, err := b.Dial(ctx, "a", "echo", nil); fault.KindOf(err) != fault.NotFound {
		t.Errorf("a refused stream gave %v", err)
	}
	s, err := b.Dial(ctx, "a", "echo", url.Values{"greeting": {"hello, "}})
	must(t, err)
	_, err = io.WriteString(s, "b")
	must(t, errors.Join(err, s.CloseWrite()))
	if answer, err := io.ReadAll(s); string(answer) != "hello, b" || err != nil {
		t.Errorf("after a half-close: %q, %v", answer, err)
	}

	// This connection is not b's own to cut.
	direct := func(certificates []tls.Certificate) http.RoundTripper {
		config := a.config.Identity.tlsConfig()
		config.ServerName, config.Certificates = "a", certificates
		return toService{&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, a.address, "echo"}
	}
	config := b.config.Identity.tlsConfig()
	config.ServerName = "a"
	conn, err := tls.Dial("tcp", a.address, config)
	must(t, err)
	defer conn.Close()
	open, err := upgrade(conn, &http.Request{URL: &url.URL{Host: "a", Path: "/", RawQuery: "greeting=x"}, Header: http.Header{serviceHeader: {"echo"}}})
	must(t, err)
	must(t, a.Remove(ctx, "b"))
	if _, err := io.ReadAll(open); err == nil {
		t.Error("a removed node's stream ended as if all was well")
	}
	before := served.Load()
	for who, certificates := range map[string][]tls.Certificate{
		"no certificate": nil, "another cluster's": foreign.config.Identity.tlsConfig().Certificates, "a removed node's": config.Certificates,
	} {
		if said, err := get(direct(certificates)); served.Load() != before {
			t.Fatalf("%s was served: %q, %v", who, said, err)
		}
	}
	if err := a.Call(ctx, "b", "echo", nil, nil); !errors.Is(err, ErrNodeDown) {
		t.Errorf("a call to a removed node gave %v", err)
	}
}

func testLeader(t *testing.T, worker *testNode) {
	var leading atomic.Pointer[string]
	lead := func(n *testNode) {
		go n.WhileLeader(t.Context(), func(ctx context.Context) {
			if !leading.CompareAndSwap(nil, new(n.Name())) {
				t.Errorf("%s leads beside another", n.Name())
			}
			<-ctx.Done()
			time.Sleep(100 * time.Millisecond) // its work takes a while to stop
			leading.Store(nil)
		})
	}
	leads := func(name string) {
		t.Helper()
		await(t, name+" to lead", func() bool {
			seen, _ := worker.Leader()
			working := leading.Load()
			return working != nil && *working == name && seen == name
		})
	}
	lead(worker)
	leads("a")
	api := worker.add(t, "api", API)
	lead(api)
	leads("api")
	api.stop()
	leads("a")
}

func testFence(t *testing.T, a *testNode) {
	ctx, c := t.Context(), a.add(t, "c", Worker)
	twin := c.config
	twin.Store, twin.Watchdog = c.store(t, "c"), &deadlines{holder: "a copy"}
	waiting, giveUp := context.WithCancelCause(ctx)
	twin.Waiting = giveUp
	if _, err := Open(waiting, twin); !errors.Is(err, errLeaseHeld) {
		t.Fatalf("a second server with the same identity: %v", err)
	}

	take := func(overFor time.Duration) (taken bool) {
		t.Helper()
		must(t, a.config.Store.Write(ctx, func(q *store.Queries) (err error) {
			taken, err = a.TakeFence(ctx, q, "c", overFor)
			return err
		}))
		return taken
	}
	steadySince := func(since time.Duration) {
		a.lease.mu.Lock()
		defer a.lease.mu.Unlock()
		a.lease.steadySince = since
	}
	steadySince(watchdog.Now() - 2*time.Hour)
	if take(0) {
		t.Fatal("a live node's fence was taken")
	}
	c.lease.renewing.Lock()
	c.EndLease(ctx)
	early := take(time.Hour)
	steadySince(watchdog.Now())
	unsteady := take(0)
	steadySince(watchdog.Now() - 2*time.Hour)
	due := take(0)
	c.lease.renewing.Unlock()
	if early || unsteady || !due {
		t.Fatalf("taken too early: %v; just after an outage: %v; when due: %v", early, unsteady, due)
	}
	if err := c.renew(ctx); !errors.Is(err, store.ErrFenced) || !errors.Is(c.Check(), store.ErrFenced) {
		t.Errorf("behind the fence, a renewal gave %v, and Check %v", err, c.Check())
	}
	if must(t, c.Thaw()); c.dog.until.Load() != 0 {
		t.Error("behind the fence, the machines may run")
	}
}

func testRewound(t *testing.T, server *postgres.Server, a *testNode) {
	ctx, d := t.Context(), a.add(t, "d", Worker)
	witness := path.Join(t.TempDir(), "writes")
	d.config.Store.KeepWitness(witness)
	d.token(t, time.Hour)
	must(t, server.Exec(path.Base(a.database), "DELETE FROM last_writes WHERE node = 'd'"))
	if err := d.renew(ctx); !isLoss(err) || d.dog.until.Load() != 0 {
		t.Errorf("a renewal gave %v, and the machines may run until %d", err, d.dog.until.Load())
	}
	again, waits := d.config, 0
	again.Waiting = func(why error) {
		if waits++; !errors.Is(why, store.ErrRewound) || os.Remove(witness) != nil {
			t.Fatalf("the next server waits, since %v", why)
		}
	}
	next, err := Open(ctx, again)
	must(t, err)
	if next.Close(); waits != 1 {
		t.Error("the next server did not wait for the operator")
	}
}

// The stored identity has everything but its key, which is the one whose seed is all zeros.
func TestAStoredIdentityOpens(t *testing.T) {
	data := datadir.Dir(t.TempDir())
	must(t, os.CopyFS(data.Cluster(), os.DirFS("testdata/format1")))
	must(t, writeKey(data, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	if id, err := LoadIdentity(data); err != nil || id.Name != "n1" || id.certificate.CheckSignatureFrom(id.authority) != nil {
		t.Fatalf("got %+v, %v", id, err)
	}
	must(t, os.WriteFile(data.NodeIdentity(), []byte(`{"format": 2}`), 0o600))
	_, err := LoadIdentity(data)
	wantError(t, err, "use the newer roost")
}
