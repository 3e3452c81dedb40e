package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/overlay"
)

// volumeContent calls E2B's routes for the files of one volume.
type volumeContent struct {
	controlPlane
	name, base string
}

func (s *site) newContent(name string) volumeContent {
	s.t.Helper()
	s.newVolumes(name)
	// A helper that lingers would count as a leak, and it ends with its volume.
	s.t.Cleanup(func() {
		ctx := context.WithoutCancel(s.t.Context())
		if v, gone := s.Client.Volume(ctx, name); gone == nil {
			for _, user := range v.Users {
				must(s.t, s.Client.Machine(user.Machine).Destroy(ctx))
			}
			must(s.t, s.Client.DeleteVolume(ctx, name))
		}
	})
	var info struct{ VolumeID, Token string }
	s.controlPlane(s.Token).decode("GET /volumes/"+s.volume(name).ID, "", http.StatusOK, &info)
	return volumeContent{controlPlane{site: s, web: s.visitor(s.t, nil).withToken(info.Token)}, name, "/volumecontent/" + info.VolumeID}
}

func (v volumeContent) file(path string) string { return v.base + "/file?force=true&path=" + path }

func (v volumeContent) put(path, text string, status int) string {
	v.t.Helper()
	return v.call("PUT "+v.file(path), text, status)
}

func (v volumeContent) wantFile(path, want string) {
	v.t.Helper()
	if got := v.call("GET "+v.file(path), "", http.StatusOK); got != want {
		v.t.Errorf("%s in %s holds %.40q, want %q", path, v.name, got, want)
	}
}

// wantOnDisk reads a copy of the volume's disk, which has what a power cut would leave.
func (v volumeContent) wantOnDisk(path, want string) {
	v.t.Helper()
	const script = `cp "$1" "$2" && { e2fsck -y -E journal_only "$2" >&2; debugfs -R "cat $3" "$2"; }`
	got, err := exec.CommandContext(v.ctx(), "sh", "-c", script, "sh", v.volumeFile(v.name), filepath.Join(v.t.TempDir(), "copy"), overlay.UpperDir+path).Output()
	if must(v.t, err); string(got) != want {
		v.t.Errorf("on the disk, %s holds %.40q, want %q", path, got, want)
	}
}

// beginUpload returns when so many bytes are on their way. finish ends the body, and gives
// the answer's status, or 0 for none.
func (v volumeContent) beginUpload(path string, bytes int) (finish func() int) {
	v.t.Helper()
	r, w := io.Pipe()
	request, answered := v.web.request(http.MethodPut, v.URL+v.file(path), r), make(chan int, 1)
	go func() {
		defer close(answered)
		if response, err := v.web.client.Do(request); err == nil {
			response.Body.Close()
			answered <- response.StatusCode
		}
	}()
	v.t.Cleanup(func() { w.CloseWithError(errors.New("the test has ended")) })
	_, err := w.Write(make([]byte, bytes))
	must(v.t, err)
	return func() int {
		w.Close()
		return <-answered
	}
}

// pastBuffers is more than a connection holds, so the guest has a part of such an upload.
const pastBuffers = 48 << 20

func (s *site) volumeHelpers() int {
	runs, err := filepath.Glob(filepath.Join(s.Data.Run(), "machines", "volume-*"))
	must(s.t, err)
	return len(runs)
}

func TestVolumeContentSurvivesTheServersDeath(t *testing.T) {
	on(t, "gvisor", testVolumeContentSurvivesTheServersDeath)
}

func testVolumeContentSurvivesTheServersDeath(t *testing.T, s *site) {
	alone, mounted, asleep := s.newContent("alone"), s.newContent("mounted"), s.newContent("asleep")
	writer, sleeper := s.createMounting("writer", writes("mounted", "/data")), s.createMounting("sleeper", writes("asleep", "/data"))
	sleeper.sh("printf kept >/data/file")
	sleeper.pause()
	var uploads []func() int
	for _, v := range []volumeContent{mounted, alone} {
		v.put("/dir/file", "acknowledged", http.StatusCreated)
		v.wantOnDisk("/dir/file", "acknowledged")
		uploads = append(uploads, v.beginUpload("/dir/file", pastBuffers))
	}
	asleep.wantFile("/file", "kept") // from a clone
	s.Kill()
	if s.volumeHelpers() == 0 {
		t.Fatal("no helper has outlived the server, so this tests nothing")
	}
	for _, finish := range uploads {
		if status := finish(); status != 0 {
			t.Errorf("a dead server answered %d", status)
		}
	}
	s.Restart()
	s.wantNoLeaks()

	alone.wantFile("/dir/file", "acknowledged")
	mounted.wantFile("/dir/file", "acknowledged")
	asleep.wantFile("/file", "kept")
	await(t, "the agent to drop the cut upload", func() bool { return writer.sh("ls -A /data") == "dir" })
	s.createMounting("next", writes("alone", "/data")).want("ls -A /data; cat /data/dir/file", "dir\nacknowledged")
}

func TestVolumeHelpersAreFewAndGoByThemselves(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		const most = 4
		var uploads []func() int
		for i := range most {
			uploads = append(uploads, s.newContent(fmt.Sprint("v", i)).beginUpload("/file", 1))
		}
		await(t, "a helper for each", func() bool { return s.volumeHelpers() == most })
		late := s.newContent("late")
		waiting := late.beginUpload("/file", 1)

		must(t, s.Client.DeleteVolume(s.ctx(), "v0"))
		got := fmt.Sprint(uploads[0](), waiting())
		// The one that is now idle gives way.
		s.newContent("later").put("/file", "", http.StatusCreated)
		if n := s.volumeHelpers(); n > most {
			t.Errorf("the organization has %d helpers", n)
		}
		if got += fmt.Sprint(" ", uploads[1](), uploads[2](), uploads[3]()); got != "404 201 201 201 201" {
			t.Errorf("the uploads were answered %s", got)
		}
		await(t, "the helpers to go", func() bool { return s.CheckLeaks(s.ctx()) == nil })
	})
}

func TestVolumeContentBesideMachines(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		v := s.newContent("data")
		b := s.createMounting("m", writes("data", "/data"))
		b.startScribe("/data/log")
		b.dictate("before")

		// A read lets the writer sleep, and a write wakes it, unless a limit forbids that.
		b.hibernate()
		v.wantFile("/log", "before\n")
		s.setLimits(client.LimitChange{Running: limitOf(0)})
		answer := v.put("/note", "refused", http.StatusTooManyRequests)
		if state := b.info().State; state != client.Hibernated || !strings.Contains(answer, "limit on running machines") {
			t.Errorf("the writer is %s, and the write got %s", state, answer)
		}
		s.setLimits(client.LimitChange{Running: limitOf(client.NoLimit)})
		v.put("/note", "first", http.StatusCreated)
		b.dictate("after")
		b.want("cat /data/log /data/note", "before\nafter\nfirst")

		b.stop()
		v.put("/note", "second", http.StatusCreated)
		b.attachVolume(reads("data", "/data"))
		b.want("cat /data/note", "second")
		v.wantFile("/note", "second")
		if answer := v.put("/note", "refused", http.StatusConflict); !strings.Contains(answer, "is a reader") {
			t.Errorf("beside a reader, a write got %s", answer)
		}
		must(t, b.Destroy(s.ctx()))

		// An upload fails as a whole where it does not fit, and deleting makes room at any limit.
		v.put("/note", "third", http.StatusCreated)
		s.setLimits(client.LimitChange{DiskBytes: limitOf(1)})
		v.put("/note", "refused", http.StatusTooManyRequests)
		v.wantFile("/note", "third")
		v.call("DELETE "+v.base+"/path?path=/log", "", http.StatusNoContent)
	})
}

// The Python SDK fails on a missing key, and on another status of success.
func TestVolumeRoutesHaveThePythonSDKsShapes(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		api := s.controlPlane(s.Token)
		api.wantKeys(api.call("POST /volumes", `{"name":"made"}`, http.StatusCreated), "volumeID name token")
		api.wantKeys(api.first(api.call("GET /volumes", "", http.StatusOK)), "volumeID name")
		path := "/volumes/" + s.volume("made").ID
		api.wantKeys(api.call("GET "+path, "", http.StatusOK), "volumeID name token")
		api.call("DELETE "+path, "", http.StatusNoContent)
		api.refused("GET "+path, "", http.StatusNotFound, "no volume")

		v := s.newContent("data")
		if empty := v.call("GET "+v.base+"/dir?path=/", "", http.StatusOK); empty != "[]\n" {
			t.Errorf("an empty volume lists as %q", empty)
		}
		for _, stat := range []string{
			v.call("POST "+v.base+"/dir?path=/dir&force=false", "", http.StatusCreated),
			v.put("/dir/file", "", http.StatusCreated),
			v.call("PATCH "+v.base+"/path?path=/dir", `{"uid":0,"gid":null}`, http.StatusOK),
			v.call("GET "+v.base+"/path?path=/", "", http.StatusOK),
			v.first(v.call("GET "+v.base+"/dir?path=/&depth=1", "", http.StatusOK)),
		} {
			v.wantKeys(stat, "name type path size mode uid gid atime mtime ctime")
		}
		var failure struct{ Code, Message string }
		if v.decode("GET "+v.file("/missing"), "", http.StatusNotFound, &failure); failure.Code == "" || failure.Message == "" {
			t.Errorf("a missing file gave %+v", failure)
		}
		for _, query := range []string{"path=%ff", "path=a%00b", "path=%zz", "path=a&uid=x", "path=a&force=maybe", "path=" + strings.Repeat("a", 256)} {
			v.call("PUT "+v.base+"/file?"+query, "", http.StatusBadRequest)
		}
		v.call("GET /volumes", "", http.StatusUnauthorized) // its token is no key
	})
}
