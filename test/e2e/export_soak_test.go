//go:build slow && soak

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/exportfile"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

// filesInside describes a machine's files as its own programs see them.
func (b box) filesInside() []string {
	b.t.Helper()
	const script = `find /bin /home /opt /srv /root ! -type d ! -type p -exec stat -c '%N %f %u:%g %Y %s %h' {} +
find /bin /home /opt /srv /root -type d -exec stat -c '%N %f %u:%g %Y' {} +
find /bin/busybox /home /opt /srv -type f -size -9000k -exec sha256sum {} +`
	return strings.Split(b.sh(script), "\n")
}

func TestSoakExportCrossesBoundaries(t *testing.T) {
	t.Parallel()
	sandboxes, vms := newSite(t, roosttest.Options{}), newSite(t, roosttest.Options{Isolation: "vm"})
	source := sandboxes.createChanged("web")
	want := source.filesOnHost()
	vm := vms.importAs("web", source.export(client.ExportOptions{}))
	if isolation := vm.info().Isolation; isolation != "vm" {
		t.Fatalf("the machine has %s isolation", isolation)
	}
	vm.wantChangedFiles()
	wantSameLines(t, vm.filesInside(), source.filesInside())
	id := vm.checkpoint(client.CheckpointOptions{})

	// Now the guest's kernel writes the overlay, and the last write is not synced.
	vm.sh(`set -e; mv /home /root/home; mkdir /home; rm /bin/vi /bin/ed; mknod /bin/ed c 1 3; ln /srv/first /home/fourth; echo last >/home/unsynced`)
	back := sandboxes.importAs("back", vm.export(client.ExportOptions{}))
	wantSameLines(t, back.filesInside(), slices.DeleteFunc(vm.filesInside(), func(line string) bool { return strings.Contains(line, "/bin/ed") }))
	back.want("cat /home/unsynced; ls /root/home", "last\napp\ncapable")

	wantSameLines(t, sandboxes.importAs("earlier", vm.export(client.ExportOptions{Checkpoint: id})).filesOnHost(), want)
	vms.wantNoLeaks()
}

func TestSoakExportOfTheBaseImage(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		source := s.create("web")
		source.sh("echo mine >notes; sudo rm -r /usr/share/doc; sudo mv /usr/share/perl5 /usr/share/moved")
		file := source.export(client.ExportOptions{})
		for image, file := range map[string][]byte{"base": file, "(imported)": withoutDigest(t, file)} {
			b := s.importAs("copy", file)
			if got := b.info().Image; got != image {
				t.Errorf("the machine has the image %q, want %q", got, image)
			}
			wantSameLines(t, b.filesOnHost(), source.filesOnHost())
			b.want("cat notes; whoami; sudo python3 -c 'print(1)'", "mine\nsprite\n1")
			must(t, b.Destroy(b.ctx()))
		}
	})
}

// withoutDigest makes a server take the image from the file, though it has it.
func withoutDigest(t *testing.T, file []byte) []byte {
	r, err := exportfile.Open(bytes.NewReader(file))
	must(t, err)
	copying := func(read func(func(io.Reader) error) error) func(io.Writer) error {
		return func(w io.Writer) error {
			return read(func(tar io.Reader) error {
				_, err := io.Copy(w, tar)
				return err
			})
		}
	}
	r.Manifest.Image.Digest = ""
	var out bytes.Buffer
	must(t, exportfile.Write(&out, exportfile.Contents{Manifest: r.Manifest, Image: copying(r.ReadImage), Changes: copying(r.ReadChanges)}))
	return out.Bytes()
}

func TestSoakExportOfAnOffloadedMachine(t *testing.T) {
	t.Parallel()
	v := newVault(t, "gvisor")
	b := v.small("web")
	b.sh("echo before >/when")
	id := b.checkpoint(client.CheckpointOptions{})
	b.sh("echo after >/when")
	b.stop()
	for when, checkpoint := range map[string]string{"before": id, "after": ""} {
		b.offload(client.Stopped)
		v.importAs(when, b.export(client.ExportOptions{Checkpoint: checkpoint})).want("cat /when", when)
	}
}

func (b box) manifest() exportfile.Manifest {
	b.t.Helper()
	r, err := exportfile.Open(bytes.NewReader(b.export(client.ExportOptions{})))
	must(b.t, err)
	return r.Manifest
}

func TestSoakAnImportedBaseComesBackFromTheBucket(t *testing.T) {
	t.Parallel()
	v := newVault(t, "gvisor")
	source := v.small("web")
	source.sh("echo mine >/note")
	b := v.importAs("copy", withoutDigest(t, source.export(client.ExportOptions{})))
	source.destroy()
	b.stop()
	b.offload(client.Stopped)
	v.Restart()
	b.want("cat /note", "mine")
	b.stop()

	manifest := b.manifest()
	b.offload(client.Stopped)
	v.Kill()
	base := slices.DeleteFunc(v.stored(), func(file string) bool { return !strings.HasSuffix(manifest.Image.Digest, filepath.Base(file)) })
	if len(base) != 1 || manifest.Image.Name != "(imported)" {
		t.Fatalf("the base of %+v is %q", manifest.Image, base)
	}
	must(t, os.Remove(base[0]))
	v.restartWith("--object-store", v.url)
	v.importAs("again", b.export(client.ExportOptions{})).want("cat /note", "mine")
	b.want("cat /note", "mine")
}

func TestSoakAnImportStopsAtThePoolsReserve(t *testing.T) {
	dir, ballast := smallHost(t)
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Data: dir})
	b := s.createFrom("first", imagetest.Busybox(t), client.MachineOptions{DiskBytes: 1 << 30})
	// The server has the file's image, since the host will have no room for another.
	like, clean := b.manifest(), s.leavesNothing()
	var host, pool unix.Statfs_t
	must(t, unix.Statfs(ballast, &host))
	runOnHost(t, "fallocate", "--length", fmt.Sprint(int64(host.Bavail)*host.Bsize-256<<20), ballast+"2")
	must(t, unix.Statfs(s.Data.Pool(), &pool))
	filler := filepath.Join(s.Data.Pool(), "filler")
	runOnHost(t, "fallocate", "--length", fmt.Sprint(int64(pool.Bavail)*pool.Bsize-2<<30-400<<20), filler)

	file := forge(t, func(m *exportfile.Manifest) { *m = like; m.Name = "second" }, imagetest.File("zeros", strings.Repeat("\x00", 450<<20)))
	if _, err := s.tryImport(file); !errors.Is(err, client.ErrNoSpace) || !strings.Contains(err.Error(), "to import a machine") {
		t.Errorf("got %v", err)
	}
	must(t, os.Remove(filler))
	clean()
	b.want("echo fine >/note; sync; cat /note", "fine")
	s.importAs("second", file)
}

func TestSoakAFifthImportAtOnceIsRefused(t *testing.T) {
	t.Parallel()
	s, ended := newSite(t, roosttest.Options{}), make(chan error, 5)
	stalled, end := io.Pipe()
	for range cap(ended) {
		go func() {
			_, err := s.Client.ImportMachine(s.ctx(), io.MultiReader(strings.NewReader("ROOST"), stalled), client.ImportMachineOptions{})
			ended <- err
		}()
	}
	s.refusal(http.StatusTooManyRequests, "4 imports under way")(nil, <-ended)
	end.Close()
	for range cap(ended) - 1 {
		s.refusal(http.StatusBadRequest, "cut short")(nil, <-ended)
	}
	s.importAs("next", forge(t, nil))
}

func TestSoakExportTellsOfDockersDataInAVM(t *testing.T) {
	t.Parallel()
	b := newSite(t, roosttest.Options{Isolation: "vm"}).createFrom("web", imagetest.Busybox(t), client.MachineOptions{DiskBytes: 1 << 30})
	b.sh("mkdir /disk; for d in /dev/vd?; do mount -t ext4 $d /disk 2>/dev/null && break; done; test -d /disk/upper && mkdir /disk/docker && umount /disk")
	b.wantPrinted(0, "Docker's images", "export", "web", "-o", filepath.Join(t.TempDir(), "web.roost"))
}
