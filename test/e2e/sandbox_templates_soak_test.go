//go:build soak

package e2e

import (
	"net/http"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakCachedStepsGiveWayOnAFullHost(t *testing.T) {
	dir, _ := smallHost(t)
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Data: dir})
	k, b := s.keyHolder("default", client.RoleMember, client.TokenLimits{}), s.create("web")
	const fill = "dd if=/dev/zero of=big bs=4M count=320 oflag=direct conv=fsync status=none"
	k.requestBuild("large").start(runStep(fill)+", "+runStep("false"), http.StatusAccepted).awaitStatus(buildFailed, "step 2: RUN false")
	if kept := s.cachedStepDisks(); kept != 2 {
		t.Fatalf("%d steps are cached, want 2", kept)
	}
	b.sh(fill)
	await(t, "the cached steps to go", func() bool { return s.cachedStepDisks() == 0 })
}
