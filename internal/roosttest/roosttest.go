// Package roosttest gives tests the real programs, pools and servers.
package roosttest

import (
	"context"
	"testing"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/disk"
)

// Options describes a server.
type Options = devserver.Options

// Parts returns the programs, built from the checkout, and the image and kernel.
func Parts(t testing.TB) devserver.Parts {
	t.Helper()
	parts, err := devserver.Prepare()
	if err != nil {
		t.Fatal(err)
	}
	return parts
}

// DataDir returns an empty directory for a data directory. Whatever runs from it
// when the test ends is taken down.
func DataDir(t testing.TB) datadir.Dir {
	t.Helper()
	parts := Parts(t)
	dir, err := parts.TempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := parts.Remove(datadir.Dir(dir)); err != nil {
			t.Error(err)
		}
	})
	return datadir.Dir(dir)
}

// Pool returns a new pool, which is unmounted when the test ends.
func Pool(t testing.TB) *disk.Pool {
	t.Helper()
	data := DataDir(t)
	pool, err := disk.OpenPool(t.Context(), data.Pool(), data.PoolFile())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := pool.Unmount(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return pool
}

// Server is a real "roost serve" that belongs to a test.
type Server struct {
	*devserver.Server
	t testing.TB
}

// Start runs a server. When the test ends, its machines are destroyed, and
// anything left on the host fails the test.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := devserver.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the server's log:\n%s", s.Log())
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return &Server{Server: s, t: t}
}

// Restart kills the server if it still runs, and starts another at its address.
func (s *Server) Restart() {
	s.t.Helper()
	if err := s.Server.Restart(); err != nil {
		s.t.Fatal(err)
	}
}
