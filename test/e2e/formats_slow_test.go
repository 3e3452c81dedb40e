//go:build slow

package e2e

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devhost/postgres"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/store"
)

// fixtureBase is the digest of the image under the fixtures' machine, which is too large to keep.
const fixtureBase = "c45fc782aaa6e21745194396c7881a2782eea40120dd498f7a95da859933b45d"

func newPostgres(t *testing.T) (_ *postgres.Server, database string) {
	t.Helper()
	records, err := postgres.Start(postgres.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, records.Close()) })
	database, err = records.NewDatabase()
	must(t, err)
	return records, database
}

func TestSlowEachFormatOpens(t *testing.T) {
	t.Parallel()
	for format := 1; format <= datadir.Format; format++ {
		t.Run(strconv.Itoa(format), func(t *testing.T) {
			data := roosttest.DataDir(t)
			unpackFixture(t, data, format)
			s := newPlainSite(t, roosttest.Options{Data: string(data), Args: loadFixtureRecords(t, data)})
			if err := os.Symlink(roosttest.Parts(t).Image, blob.Open(data.Blobs()).Path(fixtureBase)); !errors.Is(err, fs.ErrExist) {
				must(t, err)
			}
			web := s.box("web")
			const look = "cat link; seq 1 2000 | cmp - numbers && echo whole; ls /etc/issue 2>/dev/null | wc -l"
			web.want(look, "second\nwhole\n0")
			if c, err := web.Checkpoints(s.ctx()); err != nil || len(c) != 1 || c[0].Comment != "the first note" {
				t.Fatalf("the checkpoints are %+v, %v", c, err)
			}
			web.restore("v1")
			web.want(look, "first\nwhole\n1")
			web.checkpoint(client.CheckpointOptions{})
		})
	}
}

func unpackFixture(t *testing.T, data datadir.Dir, format int) {
	t.Helper()
	packed, err := os.Open(formatFixture(format))
	must(t, err)
	defer packed.Close()
	archive, err := zstd.NewReader(packed)
	must(t, err)
	defer archive.Close()
	pool, err := disk.OpenPool(t.Context(), data.Pool(), data.PoolFile())
	must(t, err)
	tar := exec.Command("tar", "-x", "-C", string(data))
	tar.Stdin, tar.Stderr = archive, os.Stderr
	must(t, errors.Join(tar.Run(), pool.Unmount(t.Context())))
}

// loadFixtureRecords gives a node its database, and returns the flags that it then needs.
func loadFixtureRecords(t *testing.T, data datadir.Dir) []string {
	t.Helper()
	if !data.IsNode() {
		return nil
	}
	// A store that refuses everything spares the test a backup of the base image.
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(refuser.Close)
	bucket := "http://key:secret@" + refuser.Listener.Addr().String() + "/bucket"
	_, database := newPostgres(t)
	dump, err := os.Open(filepath.Join(string(data), "records.dump"))
	must(t, err)
	defer dump.Close()
	target, err := store.OpenTarget(t.Context(), database, nil)
	must(t, err)
	must(t, errors.Join(target.Load(t.Context(), dump), target.Close()))
	return []string{"--database", database, "--object-store", bucket, "--cluster-listen", "127.0.0.1:0"}
}
