package archive_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

const (
	block  = 4 << 10
	mib    = 1 << 20
	region = 64 * mib
)

var (
	server      *seaweed.Server
	startServer = sync.OnceValue(func() (err error) {
		server, err = seaweed.Start(seaweed.Options{})
		return err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if server != nil {
		if err := server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t failer, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

// site is an empty archive with its database. The archive goes through the proxy, and bucket does not.
type site struct {
	*archive.Archive
	ctx    context.Context
	key    archive.Key
	db     *store.Store
	bucket *objects.Bucket
	proxy  *seaweed.Proxy
}

// emptyDatabase is made once, since the migrations take longer than most tests.
var emptyDatabase = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "roost-archive-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "roost.db")
	db, err := store.Open(context.Background(), path)
	if err != nil {
		return nil, err
	} else if err := db.Close(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

func newSite(t *testing.T) *site {
	t.Helper()
	empty, err := emptyDatabase()
	must(t, err)
	db, err := store.Open(t.Context(), fileOf(t, empty))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return siteWith(t, db)
}

func siteWith(t *testing.T, db *store.Store) *site {
	t.Helper()
	must(t, startServer())
	proxy, err := server.NewProxy(nil)
	must(t, err)
	url := server.NewURL()
	direct, directErr := objects.Open(url)
	proxied, err := objects.Open(proxy.URL(url))
	must(t, err, directErr)
	t.Cleanup(func() {
		direct.Close()
		proxied.Close()
		must(t, proxy.Close())
	})
	key := archive.NewKey()
	return &site{Archive: archive.Open(proxied, key, db), ctx: t.Context(), key: key, db: db, bucket: direct, proxy: proxy}
}

func (s *site) begin(t failer) *archive.Hold {
	t.Helper()
	h, err := s.Begin(s.ctx)
	must(t, err)
	return h
}

func (s *site) confirm(h *archive.Hold) error {
	return s.db.Write(s.ctx, func(q *store.Queries) error { return h.Confirm(s.ctx, q) })
}

// put stores a file under a hold of its own, and returns it as the next base.
func (s *site) put(t failer, path string, since archive.Base) (archive.Base, archive.Stats) {
	t.Helper()
	h := s.begin(t)
	defer h.Release()
	ref, stats, err := h.PutFile(s.ctx, path, since)
	must(t, err, s.confirm(h))
	return archive.Base{Path: path, Ref: ref}, stats
}

// wantWhole fetches a ref, and compares it with its file.
func (s *site) wantWhole(t failer, want, since archive.Base) archive.Stats {
	t.Helper()
	stats, err := s.GetFile(s.ctx, want.Ref, want.Path+".got", since)
	must(t, err)
	wantSame(t, want.Path+".got", want.Path)
	return stats
}

func (s *site) collect(t failer, roots ...archive.Ref) archive.Collected {
	t.Helper()
	collected, err := s.Collect(s.ctx, rootsOf(roots...))
	must(t, err)
	return collected
}

func rootsOf(refs ...archive.Ref) func(context.Context) ([]archive.Ref, error) {
	return func(context.Context) ([]archive.Ref, error) { return refs, nil }
}

func (s *site) list(t failer, prefix string) (names []string) {
	t.Helper()
	must(t, s.bucket.List(s.ctx, prefix, func(i objects.Info) bool { names = append(names, i.Name); return true }))
	return names
}

// noise is the same for a seed, and does not compress.
func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

func create(t failer, path string) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	must(t, err)
	return f
}

func write(t failer, f *os.File, offset int64, data []byte) {
	t.Helper()
	_, err := f.WriteAt(data, offset)
	must(t, err)
}

func fileOf(t *testing.T, data ...[]byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, bytes.Join(data, nil), 0o600))
	return path
}

func reflink(t failer, from *os.File, to string) string {
	t.Helper()
	f := create(t, to)
	must(t, unix.IoctlFileClone(int(f.Fd()), int(from.Fd())), f.Close())
	return to
}

// wantSame compares two files wherever either has data.
func wantSame(t failer, got, want string) {
	t.Helper()
	var files [2]*os.File
	var sizes [2]int64
	for i, path := range []string{got, want} {
		f, err := os.Open(path)
		must(t, err)
		defer f.Close()
		files[i] = f
		sizes[i], err = f.Seek(0, unix.SEEK_END)
		must(t, err)
	}
	if sizes[0] != sizes[1] {
		t.Fatalf("%s has %d bytes, want %d", got, sizes[0], sizes[1])
	}
	a, b := make([]byte, 64<<10), make([]byte, 64<<10)
	for _, f := range files {
		for at := int64(0); at < sizes[0]; at += int64(len(a)) {
			var err error
			if at, err = f.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
				break
			}
			n := min(int64(len(a)), sizes[0]-at)
			_, errA := files[0].ReadAt(a[:n], at)
			_, errB := files[1].ReadAt(b[:n], at)
			if must(t, err, errA, errB); !bytes.Equal(a[:n], b[:n]) {
				t.Fatalf("%s differs from %s near %d", got, want, at)
			}
		}
	}
}
