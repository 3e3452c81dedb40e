//go:build slow && soak

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakBackupsOnAFullHost(t *testing.T) {
	dir, _ := smallHost(t)
	v := newVaultWith(t, roosttest.Options{Isolation: "gvisor", Data: dir})
	away, b := v.small("away"), v.small("web")
	away.startWitness("kept")
	away.want(askWitness, "kept 1")
	away.offload(client.Hibernated)
	b.backUp()

	ballast, taken := filepath.Join(v.Data.Pool(), "ballast"), int64(0)
	leave := func(free int64) {
		var pool syscall.Statfs_t
		must(t, syscall.Statfs(v.Data.Pool(), &pool))
		more := int64(pool.Bavail)*pool.Bsize - free
		runOnHost(t, "fallocate", "--offset", fmt.Sprint(taken), "--length", fmt.Sprint(more), ballast)
		taken += more
	}
	leave(1500 << 20)
	await(t, "the copies for backups to be given up", func() bool { return len(v.copies()) == 0 })
	leave(1000 << 20) // now that the pool has grown all it can
	wantRefusal(t, errorOf(away.Wake(v.ctx())), client.ErrNoSpace, "fetch from the object store", "free space on the host")
	away.wantOffloaded(client.Hibernated)

	sum := b.fill("/big", "2")
	wantRefusal(t, errorOf(b.BackUp(v.ctx())), client.ErrNoSpace, "back up a disk in use")
	// What a paused machine has is sent, however long that takes, and an offload makes room.
	v.proxy.SetDelay(time.Second / 4)
	b.pause()
	if status := b.backUp(); status.Changed {
		t.Errorf("the backup is %+v", status)
	}
	v.proxy.SetDelay(0)
	b.stop()
	b.offload(client.Stopped)

	must(t, os.Remove(ballast))
	await(t, "the room to come back", func() bool { return errorOf(away.Wake(v.ctx())) == nil })
	away.want(askWitness, "kept 2")
	b.want("md5sum </big", sum)
}

func TestSoakSandboxesComeBackFromTheBucket(t *testing.T) {
	t.Parallel()
	v := newVault(t, "gvisor")
	api := v.controlPlane(v.Token)
	b := api.newSandbox(`,"autoPause":true`)
	b.startWitness("kept")
	b.want(askWitness, "kept 1")
	b.post("/pause", "", http.StatusNoContent)
	b.offload(client.Hibernated)

	v.proxy.SetDown(true)
	api.refused("POST "+b.path+"/connect", `{"timeout":3000}`, http.StatusServiceUnavailable, "object store")
	if got := b.state().State; got != "paused" {
		t.Errorf("after a resume that failed the sandbox is %s", got)
	}
	v.proxy.SetDown(false)
	b.post("/connect", `{"timeout":3000}`, http.StatusCreated)
	b.want(askWitness, "kept 2")

	// A timeout needs nothing from the bucket.
	b.offload(client.Hibernated)
	b.setTimeout(0)
	b.awaitHeld(client.Hibernated)
	v.Restart()
	b.wantOffloaded(client.Hibernated)
	b.post("/connect", `{"timeout":3000}`, http.StatusCreated)
	b.want(askWitness, "kept 3")
	b.offload(client.Hibernated)
	api.call("DELETE "+b.path, "", http.StatusNoContent)
	v.wantEmptyPool()
}
