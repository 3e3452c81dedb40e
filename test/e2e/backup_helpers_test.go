package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// storeHost is public, so that only the store's own rule keeps machines from it.
const storeHost = "198.51.100.9"

// vault is a site with an object store, and a small image to back up.
type vault struct {
	*site
	weed  *seaweed.Server
	proxy *seaweed.Proxy
	// direct is the bucket's URL for the test, and url that for the server.
	direct, url string
}

func newVault(t *testing.T, isolation string, args ...string) vault {
	t.Helper()
	return newVaultWith(t, roosttest.Options{Isolation: isolation, Args: args})
}

func newVaultWith(t *testing.T, options roosttest.Options) vault {
	t.Helper()
	weed, err := seaweed.Start(seaweed.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, weed.Close()) })
	s := &site{t: t, net: testnet.New(t), vm: options.Isolation == "vm"}
	proxy, err := weed.NewProxy(s.net.Listen(storeHost + ":9000"))
	must(t, err)
	t.Cleanup(func() { _ = proxy.Close() }) // the network may have closed its listener
	v := vault{site: s, weed: weed, proxy: proxy, direct: weed.NewURL()}
	v.url = proxy.URL(v.direct)
	options.Args = append([]string{"--object-store", v.url}, options.Args...)
	options.Namespace, options.HTTP = s.net.Namespace(), s.net.HTTPClient()
	s.Server = roosttest.Start(t, options)
	s.importImage("small", imagetest.Busybox(t))
	return v
}

// run is a subtest that leaves no machine, and the store in order.
func (v vault) run(name string, test func(*testing.T, vault)) {
	v.t.Run(name, func(t *testing.T) {
		own := v
		own.site = v.within(t)
		defer func() {
			v.proxy.SetHook(nil)
			v.proxy.SetDown(false)
			v.proxy.SetDelay(0)
			for _, name := range own.names() {
				own.box(name).destroy()
			}
			volumes, err := own.Client.Volumes(own.ctx())
			must(t, err)
			for _, volume := range volumes {
				must(t, own.Client.DeleteVolume(own.ctx(), volume.Name))
			}
			await(t, "the copies for backups to go", func() bool { return len(own.copies()) == 0 })
			await(t, "the machines' files to go", func() bool { return own.CheckLeaks(own.ctx()) == nil })
		}()
		test(t, own)
	})
}

func (v vault) small(name string, mounts ...client.Mount) box {
	v.t.Helper()
	return v.createWith(name, client.MachineOptions{Image: "small", DiskBytes: 1 << 30, MemoryBytes: 256 << 20, Volumes: mounts})
}

// copies lists the files that the pool keeps for backups.
func (v vault) copies() []string {
	paths, _ := filepath.Glob(filepath.Join(v.Data.Pool(), "disks", "backup-*")) // the pattern is well formed
	return paths
}

func (v vault) wantEmptyPool() {
	v.t.Helper()
	if left := append(append(v.copies(), v.PoolFiles("disks")...), v.PoolFiles("snapshots")...); len(left) > 0 {
		v.t.Fatalf("the pool still has %q", left)
	}
}

func (b box) backup() client.BackupStatus {
	b.t.Helper()
	status := b.info().Backup
	if status == nil {
		b.t.Fatalf("%s has no status of its backup", b.Name())
	}
	return *status
}

func (b box) backUp() client.BackupStatus {
	b.t.Helper()
	info, err := b.BackUp(b.ctx())
	must(b.t, err)
	return *info.Backup
}

// awaitBackup waits for one in the background that has everything.
func (b box) awaitBackup() (status client.BackupStatus) {
	b.t.Helper()
	await(b.t, "a backup of "+b.Name(), func() bool {
		status = b.backup()
		return !status.Taken.IsZero() && !status.Changed && status.Failure == ""
	})
	return status
}

func (b box) offload(state client.State) {
	b.t.Helper()
	b.do(b.Offload, state)
	b.wantOffloaded(state)
}

func (b box) wantOffloaded(state client.State) {
	b.t.Helper()
	if info := b.info(); info.State != state || !info.Backup.Offloaded {
		b.t.Fatalf("%s is %s with the backup %+v, want it %s and offloaded", b.Name(), info.State, info.Backup, state)
	}
}

// fill writes so many MiB of noise to a file, and returns its sum.
func (b box) fill(path, mebibytes string) string {
	b.t.Helper()
	return b.sh("dd if=/dev/urandom of=" + path + " bs=1M count=" + mebibytes + " iflag=fullblock 2>/dev/null; md5sum <" + path)
}

// noiseChunk returns one of the full, incompressible chunks that are sent during f.
func (v vault) noiseChunk(f func()) string {
	v.t.Helper()
	var mu sync.Mutex
	var name string
	v.proxy.SetHook(func(r *http.Request) {
		if at := strings.Index(r.URL.Path, "chunks/"); at >= 0 && r.Method == http.MethodPut && r.ContentLength > 1<<20 {
			mu.Lock()
			defer mu.Unlock()
			name = r.URL.Path[at:]
		}
	})
	f()
	v.proxy.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	if name == "" {
		v.t.Fatal("no full chunk was sent")
	}
	return name
}

func (v vault) bucket() *objects.Bucket {
	v.t.Helper()
	bucket, err := objects.Open(v.direct)
	must(v.t, err)
	v.t.Cleanup(bucket.Close)
	return bucket
}

// corrupt changes a byte of an object, and returns what changes it back.
func (v vault) corrupt(name string) (mend func()) {
	v.t.Helper()
	bucket := v.bucket()
	data, err := bucket.Get(v.ctx(), name, nil, 2<<20)
	must(v.t, err)
	flip := func() {
		data[len(data)/2] ^= 1
		must(v.t, bucket.Put(v.ctx(), name, data))
	}
	flip()
	return flip
}

// stallAt holds up each transfer of a chunk with the method, and closes the result at the first.
func (v vault) stallAt(method string) <-chan struct{} {
	reached := make(chan struct{})
	tell, over := sync.OnceFunc(func() { close(reached) }), v.t.Context().Done()
	v.proxy.SetHook(func(r *http.Request) {
		if r.Method == method && strings.Contains(r.URL.Path, "chunks/") {
			tell()
			select {
			case <-r.Context().Done():
			case <-over:
			}
		}
	})
	return reached
}

func (v vault) reach(c <-chan struct{}) {
	v.t.Helper()
	select {
	case <-c:
	case <-v.ctx().Done():
		v.t.Fatal("the request never came to the store")
	}
}

// wantNoStart restarts the server with flags that it must refuse.
func (v vault) wantNoStart(words string, args ...string) {
	v.t.Helper()
	v.Kill()
	must(v.t, os.Truncate(v.Data.Log(), 0))
	v.SetArgs(args...)
	if err := v.Server.Server.Restart(); err == nil || !strings.Contains(err.Error(), words) {
		v.t.Fatalf("got %v, want a refusal with %q", err, words)
	}
}

func (v vault) restartWith(args ...string) {
	v.t.Helper()
	v.SetArgs(args...)
	must(v.t, v.Server.Server.Restart())
}
