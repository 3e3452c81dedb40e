package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"testing"

	"github.com/roostvm/roost/client"
)

// Only gVisor's kernel follows a link that it was told not to, so no test on the host shows this.
func TestAnArchiveFollowsLinksOnlyWithinItsDirectory(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		b := s.create("m")
		b.sh("cd /tmp; mkdir -p outside/sub top/real/sub; echo kept >outside/sub/file; cd top; ln -s ../outside up; ln -s /tmp/outside absolute; ln -s real in")
		unpack := func(h tar.Header) error {
			var archive bytes.Buffer
			w := tar.NewWriter(&archive)
			must(t, errors.Join(w.WriteHeader(&h), w.Close()))
			return b.Files().WriteTar(s.ctx(), "/tmp/top", &archive)
		}
		through := func(link string) []tar.Header {
			return []tar.Header{
				{Name: link + "/sub/file", Mode: 0o644},
				{Name: link + "/sub/new/file", Mode: 0o644},
				{Name: link + "/sub/dir", Typeflag: tar.TypeDir, Mode: 0o755},
				{Name: link + "/sub/hard", Typeflag: tar.TypeLink, Linkname: "in/sub/file"},
				{Name: "hard", Typeflag: tar.TypeLink, Linkname: link + "/sub/file"},
			}
		}
		for _, h := range through("in") {
			must(t, unpack(h))
		}
		b.want("cd /tmp/top; echo $(ls real/sub) $(stat -c %h hard)", "dir file hard new 3")
		for _, h := range append(through("up"), through("absolute")...) {
			if err := unpack(h); !errors.Is(err, client.ErrInvalid) {
				t.Errorf("%s %s: got %v, want a refusal", h.Name, h.Linkname, err)
			}
		}
		b.want("cd /tmp/outside/sub; echo $(ls -A) $(cat file) $(stat -c %h file)", "file kept 1")
	})
}
