//go:build slow

package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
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
		return !strings.Contains(k.call("GET "+idle.path()+"/status", "", http.StatusOK), `"waiting"`)
	})
	idle.start(runStep("true"), http.StatusBadRequest).awaitStatus(buildFailed, "never given its steps")
	k.ask("POST /v3/templates", `{"name": "over"}`, http.StatusTooManyRequests).has("32 builds under way")
	k.ask("DELETE /templates/queued", "", http.StatusNoContent)

	k.ask("DELETE /templates/a", "", http.StatusNoContent)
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

func TestSlowTemplateBuildsFailCleanly(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "gvisor"})
	k, nobody := s.keyHolder("default", client.RoleMember, client.TokenLimits{}), s.visitor(t, nil)

	outside := t.TempDir()
	whole := imagetest.Tar(t, imagetest.File("note", strings.Repeat("x", 4096)))
	for want, archive := range map[string][]byte{
		"leads out of its archive":          imagetest.Tar(t, imagetest.File("../../../../../../../.."+outside+"/note", "")),
		"both as a directory and as a file": imagetest.Tar(t, imagetest.Symlink("link", outside), imagetest.File("link/note", "")),
		"a hard link to no earlier file":    imagetest.Tar(t, imagetest.Link("note", s.Data.Database())),
		"cannot be read as a tar archive":   whole[:2048],
		"the upload does not have":          imagetest.Tar(t, imagetest.File("another", "")),
	} {
		b, hash := k.requestBuild("web"), strings.ReplaceAll(want, " ", "-")
		nobody.send(nobody.request(http.MethodPut, b.uploadURL(hash, false), bytes.NewReader(archive)), http.StatusOK)
		b.start(`{"type": "COPY", "args": ["note", "/"], "filesHash": "`+hash+`"}`, http.StatusAccepted).awaitStatus(buildFailed, want)
	}
	if left, err := os.ReadDir(outside); len(left) > 0 || err != nil {
		t.Errorf("an archive has written %v on the host: %v", left, err)
	}

	// The server is killed with a build under way, and its files uploaded.
	cut := k.requestBuild("web").start(runStep("sleep 100000"), http.StatusAccepted)
	cut.awaitStatus("RUN sleep")
	_, err := s.Client.SetLimits(s.ctx(), client.LimitChange{Running: new(int64(1))})
	must(t, err)
	k.requestBuild("second").start(runStep("true"), http.StatusAccepted).awaitStatus(buildFailed, "step 1: RUN true", "limit")
	s.Restart()
	cut.awaitStatus(buildFailed, "the server stopped during the build")
	s.wantNoLeaks()
	await(t, "the uploads to go", func() bool {
		left, _ := filepath.Glob(filepath.Join(s.Data.Blobs(), "work", "*")) // the pattern is well formed
		return len(left) == 0
	})
	if kept := s.cachedStepDisks(); kept != 1 {
		t.Errorf("%d disks of steps are left, want only that of the first", kept)
	}
}
