package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

// templateBuild is a build of an E2B template, as the answer to its request gives it.
type templateBuild struct {
	TemplateID, BuildID string

	by controlPlane
}

func (c controlPlane) requestBuild(name string) (b templateBuild) {
	c.t.Helper()
	body := fmt.Sprintf(`{"name": %q, "cpuCount": 1, "memoryMB": 512}`, name)
	text := c.wantExactKeys("POST /v3/templates", body, http.StatusAccepted, "aliases buildID names public tags templateID")
	must(c.t, json.Unmarshal(text, &b))
	must(c.t, uuid.Validate(b.BuildID))
	b.by = c
	return b
}

// wantExactKeys checks the keys of the object that a call answers with, or of the first in its list.
func (c controlPlane) wantExactKeys(request, body string, status int, keys string) []byte {
	c.t.Helper()
	text := bytes.TrimSpace([]byte(c.call(request, body, status)))
	var first map[string]json.RawMessage
	must(c.t, json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("[")))).Decode(&first))
	if got := strings.Join(slices.Sorted(maps.Keys(first)), " "); got != keys {
		c.t.Errorf("%s has the keys %s, want %s", request, got, keys)
	}
	return text
}

func (b templateBuild) path() string { return "/templates/" + b.TemplateID + "/builds/" + b.BuildID }

// start takes the steps as JSON. The build is from base.
func (b templateBuild) start(steps string, status int) templateBuild {
	b.by.t.Helper()
	b.by.ask("POST /v2"+b.path(), `{"fromImage": "e2bdev/base", "steps": [`+steps+`]}`, status)
	return b
}

func runStep(command string) string { return fmt.Sprintf(`{"type": "RUN", "args": [%q]}`, command) }

// awaitStatus waits until the build's status has a text or the build has ended, and checks for more.
func (b templateBuild) awaitStatus(pieces ...string) {
	b.by.t.Helper()
	var text string
	await(b.by.t, "the build", func() bool {
		text = b.by.call("GET "+b.path()+"/status", "", http.StatusOK)
		return strings.Contains(text, pieces[0]) || !strings.Contains(text, `"status":"building"`)
	})
	for _, piece := range pieces {
		if !strings.Contains(text, piece) {
			b.by.t.Fatalf("the build's status lacks %s: %s", piece, text)
		}
	}
}

const buildReady, buildFailed = `"status":"ready"`, `"status":"error"`

func (b templateBuild) uploadURL(hash string, present bool) string {
	b.by.t.Helper()
	var link struct {
		Present bool
		URL     string
	}
	must(b.by.t, json.Unmarshal(b.by.wantExactKeys("GET /templates/"+b.TemplateID+"/files/"+hash, "", http.StatusCreated, "present url"), &link))
	if link.Present != present {
		b.by.t.Errorf("the files %s are present: %v", hash, link.Present)
	}
	return link.URL
}

func (s *site) cachedStepDisks() int {
	disks, _ := filepath.Glob(filepath.Join(s.Data.Pool(), "disks", "step-*")) // the pattern is well formed
	return len(disks)
}

func TestTemplatesAtTheWire(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "gvisor"})
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	k, nobody := s.keyHolder("acme", client.RoleMember, client.TokenLimits{}), s.visitor(t, nil)
	put := func(url string, status int) {
		t.Helper()
		nobody.send(nobody.request(http.MethodPut, url, bytes.NewReader(imagetest.Tar(t, imagetest.File("note", "sent")))), status)
	}

	b := k.requestBuild("web:v1")
	url := b.uploadURL("abc", false)
	put(url+"X", http.StatusUnauthorized)
	put(url, http.StatusOK)
	put(url, http.StatusUnauthorized)
	b.uploadURL("abc", true)
	b.awaitStatus(`"status":"waiting","logs":[],"logEntries":[]`)
	steps := `{"type": "COPY", "args": ["note", "/srv/", "", ""], "filesHash": "abc", "gzip": false}, ` + runStep("cat /srv/note")
	b.start(`{"type": "ADD"}`, http.StatusBadRequest).start(steps, http.StatusAccepted).start(steps, http.StatusAccepted)
	b.awaitStatus(buildReady, `"level":"info","message":"sent","step":"2"`)

	one := "/templates/" + b.TemplateID
	k.ask("GET "+b.path()+"/status?logsOffset=1000", "", http.StatusOK).has(`"logEntries":[]`)
	k.ask("GET "+b.path()+"/status?logsOffset=-1", "", http.StatusBadRequest)
	k.ask("GET "+b.path()+"/logs?direction=backward&limit=1", "", http.StatusOK).has(`"step":"finalize"}]`)
	k.wantExactKeys("GET "+b.path()+"/status", "", http.StatusOK, "buildID logEntries logs status templateID")
	k.wantExactKeys("GET /templates/aliases/web", "", http.StatusOK, "public templateID")
	k.wantExactKeys("POST /templates/tags", `{"target": "web:v1", "tags": ["default", "old"]}`, http.StatusCreated, "buildID tags")
	k.ask("DELETE /templates/tags", `{"name": "web", "tags": ["old"]}`, http.StatusNoContent)
	k.wantExactKeys("GET "+one+"/tags", "", http.StatusOK, "buildID createdAt tag")
	k.wantExactKeys("GET "+one, "", http.StatusOK, "aliases builds createdAt lastSpawnedAt names public spawnCount templateID updatedAt")
	for _, list := range []string{"/templates", "/v2/templates"} {
		k.wantExactKeys("GET "+list, "", http.StatusOK, "aliases buildCount buildID buildStatus cpuCount createdAt createdBy diskSizeMB "+
			"envdVersion lastSpawnedAt memoryMB names public spawnCount templateID updatedAt")
	}
	k.ask("PATCH /v2"+one, `{"public": false}`, http.StatusOK).has(`"names":["acme/web"]`)
	k.ask("PATCH /v2"+one, `{"public": true}`, http.StatusBadRequest).has("no public templates")

	of := "/sandboxes/" + s.controlPlane(k.token.Secret).newSandbox("").id
	k.wantExactKeys("POST "+of+"/snapshots", `{"name": "saved"}`, http.StatusCreated, "names snapshotID")
	k.wantExactKeys("GET /snapshots", "", http.StatusOK, "names snapshotID")
	k.ask("DELETE /templates/acme%2Fsaved%3Adefault", "", http.StatusNoContent)
	k.ask("DELETE "+of, "", http.StatusNoContent)

	viewer, stranger := s.keyHolder("acme", client.RoleViewer, client.TokenLimits{}), s.keyHolder("default", client.RoleAdmin, client.TokenLimits{})
	for _, call := range [][3]string{
		{http.MethodGet, b.path() + "/status"}, {http.MethodGet, b.path() + "/logs"}, {http.MethodGet, one + "/files/abc"}, {http.MethodPost, "/v2" + b.path()},
		{http.MethodPatch, "/v2" + one}, {http.MethodDelete, one},
		{http.MethodPost, "/templates/tags", `{"target": "web", "tags": ["x"]}`}, {http.MethodDelete, "/templates/tags", `{"name": "web", "tags": ["v1"]}`},
	} {
		viewer.ask(call[0]+" "+call[1], call[2], http.StatusForbidden)
		stranger.ask(call[0]+" "+call[1], call[2], http.StatusNotFound)
		nobody.send(nobody.request(call[0], s.URL+call[1], strings.NewReader(call[2])), http.StatusUnauthorized)
	}
	stranger.ask("GET /templates", "", http.StatusOK).has("[]")

	// A build, and an upload's URL, end with the token that asked for them.
	passing := s.keyHolder("acme", client.RoleMember, client.TokenLimits{})
	cut := passing.requestBuild("web")
	url = cut.uploadURL("def", false)
	cut.start(steps+", "+runStep("sleep 100000"), http.StatusAccepted).awaitStatus("RUN sleep", "CACHED [2/3]")
	must(t, passing.Client.RevokeToken(s.ctx(), passing.token.ID))
	put(url, http.StatusUnauthorized)
	cut.by = k
	cut.awaitStatus(buildFailed, `"reason":{"message":"`, "revoked")

	k.requestBuild("web").start(runStep("sleep 100000"), http.StatusAccepted).awaitStatus("RUN sleep")
	k.ask("DELETE "+one, "", http.StatusNoContent)
	k.ask("DELETE "+one, "", http.StatusNotFound).has(`"code":404`)
	s.wantNoLeaks()
	if left := s.cachedStepDisks(); left > 0 {
		t.Errorf("%d cached steps are left", left)
	}
	must(t, s.Client.DeleteOrganization(s.ctx(), "acme"))
}

func TestTheInterpretersFirstUseSaysWhatIsHappening(t *testing.T) {
	t.Parallel()
	tools := t.TempDir()
	must(t, os.WriteFile(filepath.Join(tools, "mmdebstrap"), []byte(fakeBootstrap), 0o755))
	s := newSite(t, roosttest.Options{Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
	k := s.keyHolder("default", client.RoleMember, client.TokenLimits{})
	create := func() webAnswer {
		return k.ask("POST /v2/sandboxes", `{"templateID": "code-interpreter-v1"}`, http.StatusServiceUnavailable)
	}
	proceed, fail := filepath.Join(tools, "go"), filepath.Join(tools, "fail")
	must(t, errors.Join(os.WriteFile(fail, nil, 0o644), os.WriteFile(proceed, nil, 0o644)))
	await(t, "the first attempt to fail", func() bool { return strings.HasPrefix(create().text(), `{"code":503,"message":"could not build`) })
	must(t, errors.Join(os.Remove(fail), os.Remove(proceed)))
	create().has("first use of the template code-interpreter-v1", "roost image build code-interpreter", "before this one failed", "the mirror is down")
	must(t, os.WriteFile(proceed, nil, 0o644))
	await(t, "the image", func() bool {
		img, err := s.Client.Image(s.ctx(), "code-interpreter")
		return err == nil && img.Digest != ""
	})
	if names := s.names(); len(names) > 0 {
		t.Errorf("the refused create has made %v", names)
	}
}
