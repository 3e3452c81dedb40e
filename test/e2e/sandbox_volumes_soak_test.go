//go:build soak

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestSoakVolumeContentSurvivesTheServersDeathOnVM(t *testing.T) {
	on(t, "vm", testVolumeContentSurvivesTheServersDeath)
}

func TestSoakTheHostNeverMountsWhatAVMWroteToServeItsContent(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) {
		v := s.newContent("data")
		// An upload keeps the helper while the host's mounts are read.
		hostMounts := func() bool {
			finish := v.beginUpload("/large", pastBuffers)
			mounts, err := os.ReadFile("/proc/self/mountinfo")
			must(t, err)
			if status := finish(); status != http.StatusCreated {
				t.Fatalf("the upload was answered %d", status)
			}
			for line := range strings.Lines(string(mounts)) {
				if strings.Contains(line, s.Data.Run()) && strings.Contains(line, "/volumes/") {
					return true
				}
			}
			return false
		}
		if !hostMounts() || s.volume("data").VMOnly {
			t.Error("a VM has helped with a volume that both boundaries could use")
		}
		b := s.createMounting("m", writes("data", "/data"))
		b.sh("printf written >/data/file")
		must(t, b.Destroy(s.ctx()))
		if hostMounts() {
			t.Error("the host has mounted what a VM wrote")
		}
		v.wantFile("/file", "written")

		v.put("/file", "acknowledged", http.StatusCreated)
		v.wantOnDisk("/file", "acknowledged")
		v.beginUpload("/file", pastBuffers)
		s.Restart()
		s.wantNoLeaks()
		v.wantFile("/file", "acknowledged")
	})
}

// Clients go on writing while sandboxes come, sleep and go.
func TestSoakVolumeContentKeepsEveryWriteAsTheVolumeChangesHands(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		v, api := s.newContent("data"), s.controlPlane(s.Token)
		ctx, stop := context.WithCancel(t.Context())
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop()
		acknowledged := make([][]string, 3)
		for i := range acknowledged {
			writers.Go(func() { acknowledged[i] = v.writeUntil(ctx, fmt.Sprint("/", i)) })
		}
		for round := range 10 {
			b := api.newSandbox(`,"volumeMounts":[{"name":"data","path":"/data"}]`)
			b.want("echo line >>/data/log; wc -l </data/log", fmt.Sprint(round+1))
			b.hibernate()
			for _, memory := range []string{"true", "false"} {
				b.post("/pause", `{"memory":`+memory+`}`, http.StatusNoContent)
				v.wantFile("/log", strings.Repeat("line\n", round+1))
				b.post("/connect", `{"timeout":3000}`, http.StatusCreated)
			}
			api.call("DELETE "+b.path, "", http.StatusNoContent)
		}
		stop()
		writers.Wait()
		for _, paths := range acknowledged {
			if len(paths) == 0 {
				t.Error("a writer never got through")
			}
			for _, path := range paths {
				v.wantFile(path, path)
			}
		}
		await(t, "the helpers to go", func() bool { return s.CheckLeaks(s.ctx()) == nil })
		if report, err := exec.CommandContext(s.ctx(), "e2fsck", "-fn", s.volumeFile("data")).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, report)
		}
	})
}

// writeUntil writes files that hold their own paths, and returns those that were acknowledged.
func (v volumeContent) writeUntil(ctx context.Context, dir string) (paths []string) {
	for n := 0; ctx.Err() == nil; n++ {
		path := fmt.Sprint(dir, "/", n)
		response, err := v.web.client.Do(v.web.request(http.MethodPut, v.URL+v.file(path), strings.NewReader(path)))
		if err != nil {
			v.t.Error(err)
			break
		}
		switch response.Body.Close(); response.StatusCode {
		case http.StatusCreated:
			paths = append(paths, path)
		case http.StatusConflict, http.StatusServiceUnavailable:
			time.Sleep(20 * time.Millisecond)
		default:
			v.t.Errorf("%s: %s", path, response.Status)
		}
	}
	return paths
}
