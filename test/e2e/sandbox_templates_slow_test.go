//go:build slow

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestSlowTemplateBuildsKeepToTheirOrganization(t *testing.T) {
	t.Parallel()
	s, _ := newEgressSite(t, "gvisor")
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	k := s.keyHolder("acme", client.RoleMember, client.TokenLimits{})
	must(t, k.Client.DefaultNetworkPolicy().Set(s.ctx(), allowing("a.test")))

	// No build succeeds, so all that the organization stores is cached steps.
	steps := runStep("head -c 64M /dev/urandom >big; curl -s http://a.test/") + ", " + runStep("curl -s http://c.test/")
	k.requestBuild("web").start(steps, http.StatusAccepted).awaitStatus(buildFailed, `"message":"a.test"`, `"reason":{"message":"step 2: RUN curl`)
	standing, err := k.Client.Limits(s.ctx())
	must(t, err)
	usage, err := k.Client.Usage(s.ctx())
	must(t, err)
	if row := usage.Images[len(usage.Images)-1]; standing.Used.DiskBytes < 64<<20 || row.Name != "(cached steps)" || row.OwnBytes < 64<<20 {
		t.Errorf("%d bytes count against the limit, and df ends with %+v", standing.Used.DiskBytes, row)
	}
	standing, err = k.Client.SetLimits(s.ctx(), client.LimitChange{DiskBytes: new(int64(48 << 20))})
	must(t, err)
	if standing.DiskFull || s.cachedStepDisks() > 0 {
		t.Errorf("%d cached steps have not given way to the limit: %+v", s.cachedStepDisks(), standing)
	}

	// The fourth waits for one of the three.
	for _, name := range []string{"a", "b", "c"} {
		k.requestBuild(name).start(runStep("sleep 100000"), http.StatusAccepted).awaitStatus("RUN sleep")
	}
	last := k.requestBuild("d").start(runStep("false"), http.StatusAccepted)
	last.awaitStatus("Waiting for other builds", `"status":"building"`)

	// Of 32, one that was never started makes way for a 33rd, and no other does.
	idle := k.requestBuild("idle")
	for range 28 {
		k.requestBuild("queued").start(runStep("true"), http.StatusAccepted)
	}
	await(t, "the idle build's end", func() bool {
		return !strings.Contains(k.call(http.MethodGet, idle.path()+"/status", "", http.StatusOK).text(), `"waiting"`)
	})
	idle.start(runStep("true"), http.StatusBadRequest).awaitStatus(buildFailed, "never given its steps")
	k.call(http.MethodPost, "/v3/templates", `{"name": "over"}`, http.StatusTooManyRequests).has("32 builds under way")
	k.call(http.MethodDelete, "/templates/queued", "", http.StatusNoContent)

	k.call(http.MethodDelete, "/templates/a", "", http.StatusNoContent)
	last.awaitStatus(buildFailed, "status 1")

	must(t, s.Stop())
	s.Restart()
	if s.cachedStepDisks() == 0 {
		t.Error("no cached step has outlasted the server")
	}
	must(t, s.Client.DeleteOrganization(s.ctx(), "acme"))
	if left := s.cachedStepDisks(); left > 0 {
		t.Errorf("%d cached steps have outlasted their organization", left)
	}
	s.wantNoLeaks()
}
