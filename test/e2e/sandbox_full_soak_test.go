//go:build slow && soak

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakTheServerIsKilledAmidSandboxes(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) { killAmidSandboxes(t, s, 8) })
}

func TestSoakAFullHostCostsASandboxNothing(t *testing.T) {
	dir, _ := smallHost(t)
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Data: dir})
	api := s.controlPlane(s.Token)
	b := api.newSandbox(`,"autoPause":true`)
	b.startWitness("full")
	var pool syscall.Statfs_t
	must(t, syscall.Statfs(s.Data.Pool(), &pool))
	ballast := filepath.Join(s.Data.Pool(), "ballast")
	must(t, exec.CommandContext(t.Context(), "fallocate", "--length", fmt.Sprint(int64(pool.Bavail)*pool.Bsize-700<<20), ballast).Run())

	api.refused("POST "+b.path+"/pause", "", http.StatusInsufficientStorage, "free space")
	if got := b.state().State; got != "running" {
		t.Errorf("after a pause that failed the sandbox is %s", got)
	}
	b.setTimeout(0)
	b.awaitHeld(client.Paused)

	must(t, os.Remove(ballast))
	b.awaitHeld(client.Hibernated)
	b.post("/connect", `{"timeout":3000}`, http.StatusCreated)
	b.want(askWitness, "full 1")
}
