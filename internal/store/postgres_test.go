package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/internal/devhost/postgres"
)

func newPostgres(t *testing.T) (*postgres.Server, string) {
	t.Helper()
	server, err := postgres.Start(postgres.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	address, err := server.NewDatabase()
	must(t, err)
	return server, address
}

func openPostgres(t *testing.T, address, node string) *Store {
	t.Helper()
	s, err := OpenPostgres(t.Context(), address, node)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func statement(ctx context.Context, text string) func(*Queries) error {
	return func(q *Queries) error {
		_, err := q.db.ExecContext(ctx, text)
		return err
	}
}

func hasOrg(t *testing.T, s *Store, name string) (has bool) {
	t.Helper()
	must(t, s.Read.db.QueryRowContext(t.Context(), "SELECT COUNT(*) > 0 FROM organizations WHERE name = $1", name).Scan(&has))
	return has
}

func TestNoWriteOutlastsItsFence(t *testing.T) {
	_, address := newPostgres(t)
	ctx, stale, other := t.Context(), openPostgres(t, address, LocalNode), openPostgres(t, address, "other")
	stale.HoldFence(0)
	const moveFence = "SET LOCAL lock_timeout = 50; UPDATE nodes SET fence = 1"
	must(t, stale.Write(ctx, func(q *Queries) error {
		if other.Write(ctx, statement(ctx, moveFence)) == nil {
			t.Error("the fence moved during a write")
		}
		return errors.Join(
			stale.WriteUnfenced(ctx, statement(ctx, "SET LOCAL lock_timeout = 50; UPDATE nodes SET fence = fence")),
			statement(ctx, "INSERT INTO organizations (name) VALUES ('before')")(q))
	}))
	must(t, other.Write(ctx, statement(ctx, moveFence)))
	if err := stale.WriteQuickly(ctx, statement(ctx, "INSERT INTO organizations (name) VALUES ('after')")); !errors.Is(err, ErrFenced) {
		t.Errorf("a write behind the fence gave %v", err)
	}
	if !hasOrg(t, other, "before") || hasOrg(t, other, "after") {
		t.Error("the wrong write is stored")
	}
}

func TestANodeKnowsWhatItsDatabaseHasLost(t *testing.T) {
	server, address := newPostgres(t)
	must(t, server.Exec("postgres", "ALTER ROLE ALL SET synchronous_commit = off"))
	ctx, s, file := t.Context(), openPostgres(t, address, "a"), filepath.Join(t.TempDir(), "writes")
	var setting string
	if must(t, s.Read.db.QueryRowContext(ctx, "SHOW synchronous_commit").Scan(&setting)); setting != "on" {
		t.Errorf("synchronous_commit is %s", setting)
	}
	s.KeepWitness(file)
	nothing := statement(ctx, "SELECT 1")
	must(t, s.Write(ctx, nothing), s.Write(ctx, nothing), s.WriteQuickly(ctx, nothing))
	must(t, s.WriteUnfenced(ctx, statement(ctx, "UPDATE last_writes SET writes = 2")), s.CheckWitness(ctx, s.Read)) // as before the quick one
	for _, loss := range []string{"UPDATE last_writes SET writes = 1", "DELETE FROM last_writes"} {
		must(t, s.WriteUnfenced(ctx, statement(ctx, loss)))
		for _, err := range []error{s.Write(ctx, nothing), s.WriteQuickly(ctx, nothing), s.CheckWitness(ctx, s.Read)} {
			if !errors.Is(err, ErrRewound) {
				t.Errorf("after %s: %v", loss, err)
			}
		}
	}
	must(t, os.Remove(file), s.CheckWitness(ctx, s.Read), s.Write(ctx, nothing))
}

// cutAtCommit stands between a store and its database. While armed, it cuts the connection
// that next sends a commit, and passes that on or not.
func cutAtCommit(t *testing.T, address string, armed, deliver *atomic.Bool) string {
	t.Helper()
	target, err := url.Parse(address)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	upstream := target.Host
	pass := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		for buffer := make([]byte, 1<<16); ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			if bytes.Contains(buffer[:n], []byte("commit\x00")) && armed.Swap(false) {
				if client.Close(); !deliver.Load() {
					return
				}
			}
			_, _ = server.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go pass(client)
		}
	}()
	target.Host, target.RawQuery = l.Addr().String(), "sslmode=disable"
	return target.String()
}

func TestAWriteKnowsWhetherItHappened(t *testing.T) {
	server, address := newPostgres(t)
	var armed, deliver atomic.Bool
	ctx, s := t.Context(), openPostgres(t, cutAtCommit(t, address, &armed, &deliver), LocalNode)
	for name, delivered := range map[string]bool{"delivered": true, "lost": false} {
		armed.Store(true)
		deliver.Store(delivered)
		err := s.Write(ctx, statement(ctx, "INSERT INTO organizations (name) VALUES ('"+name+"')"))
		if stored := hasOrg(t, s, name); armed.Load() || stored != delivered || (err == nil) != delivered {
			t.Errorf("a %s commit: stored is %v, and the error %v", name, stored, err)
		}
	}

	s = openPostgres(t, address, LocalNode)
	server.Crash()
	if err := s.Write(ctx, statement(ctx, "SELECT 1")); !errors.Is(err, ErrUnreachable) {
		t.Errorf("without a database, a write gave %v", err)
	}
	must(t, server.Resume())
	err := s.Write(ctx, func(q *Queries) error {
		err := statement(ctx, "INSERT INTO organizations (name) VALUES ('crashed')")(q)
		server.Crash()
		return errors.Join(err, server.Resume())
	})
	if !errors.Is(err, ErrUnreachable) || hasOrg(t, s, "crashed") {
		t.Errorf("a write across a crash gave %v", err)
	}
}
