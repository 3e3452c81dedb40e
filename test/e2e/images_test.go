package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

// importVersion makes an image whose only file, /version, holds the text.
func (s *site) importVersion(name, version string) client.Image {
	s.t.Helper()
	return s.importImage(name, imagetest.Image{Layers: [][]imagetest.Entry{{imagetest.File("version", version)}}})
}

func (b box) wantVersion(want string) {
	b.t.Helper()
	if got, err := b.Files().AsRoot().ReadFile(b.ctx(), "/version"); err != nil || string(got) != want {
		b.t.Errorf("%s has version %q, %v; want %s", b.Name(), got, err, want)
	}
}

// usage also makes the server collect.
func (s *site) usage() client.Usage {
	s.t.Helper()
	u, err := s.Client.Usage(s.ctx())
	must(s.t, err)
	return u
}

func (s *site) hasBlob(digest string) bool {
	s.usage()
	_, err := os.Stat(blob.Open(s.Data.Blobs()).Path(blob.Digest(digest)))
	return err == nil
}

func (s *site) wantCollected(img client.Image) {
	s.t.Helper()
	if s.hasBlob(img.Digest) {
		s.t.Errorf("the blob of %s is still there", img.Name)
	}
	await(s.t, "the mount and the loop device of "+img.Name+" to go", func() bool {
		tables, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
		return !slices.ContainsFunc(append(tables, "/proc/self/mountinfo"), func(table string) bool {
			text, _ := os.ReadFile(table) // a loop device may have gone since
			return strings.Contains(string(text), filepath.Join(s.Data.Blobs(), "sha256", img.Digest)) ||
				strings.Contains(string(text), filepath.Join(s.Data.Run(), "images", img.Digest))
		})
	})
}

func TestABaseStaysForAsLongAsItIsUsed(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		_, err := s.Client.CreateMachine(s.ctx(), "early", client.MachineOptions{})
		wantRefusal(t, err, client.ErrInvalid, `no image "standard"`, "roost image pull", "roost image list")
		s.importVersion("standard", "0")
		s.create("plain").wantVersion("0")
		s.box("plain").destroy()
		wantRefusal(t, s.Client.DeleteImage(s.ctx(), "standard"), client.ErrConflict, "--default-image")

		first := s.importVersion("app", "1")
		old := s.createWith("old", client.MachineOptions{Image: "app"})
		id := old.checkpoint(client.CheckpointOptions{Memory: true})
		old.save("layered", client.SaveOptions{})
		old.stop()
		second := s.importVersion("app", "2")
		abandoned := filepath.Join(blob.Open(s.Data.Blobs()).WorkDir(), "abandoned")
		must(t, os.MkdirAll(filepath.Join(abandoned, "tree"), 0o700))
		s.Restart()
		await(t, "a workspace of the last server to go", func() bool { _, err := os.Stat(abandoned); return err != nil })
		if !slices.ContainsFunc(s.usage().Images, func(u client.ImageUsage) bool { return u.Name == "layered" && u.BaseBytes == first.Bytes }) {
			t.Errorf("the template lacks its base: %+v", s.usage().Images)
		}
		old.wantVersion("1")
		old.restore(id)
		old.fork("copy").wantVersion("1")
		fresh := s.createWith("fresh", client.MachineOptions{Image: "app"})
		fresh.wantVersion("2")
		fresh.save("above", client.SaveOptions{})

		wantRefusal(t, s.Client.DeleteImage(s.ctx(), "app"), client.ErrConflict, "machines copy, fresh, old")
		for _, name := range s.names() {
			s.box(name).destroy()
		}
		wantRefusal(t, s.Client.DeleteImage(s.ctx(), "app"), client.ErrConflict, "template above")
		must(t, s.Client.DeleteImage(s.ctx(), "above"))
		must(t, s.Client.DeleteImage(s.ctx(), "app"))
		wantRefusal(t, s.Client.DeleteImage(s.ctx(), "app"), client.ErrNotFound, "roost image list")
		s.wantCollected(second)

		last := s.createAsImageSays("last", client.MachineOptions{Image: "layered"})
		last.wantVersion("1")
		s.importVersion("layered", "3")
		if !slices.ContainsFunc(s.usage().Images, func(u client.ImageUsage) bool { return u.Replaced && u.BaseBytes == first.Bytes }) {
			t.Errorf("the replaced base is not shown: %+v", s.usage().Images)
		}
		last.restart()
		last.wantVersion("1")
		last.destroy()
		s.wantCollected(first)
		s.wantNoLeaks()
	}, "--default-image", "standard")
}

func TestOfTheBuiltInImagesOnlyDevCanBeDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Dev: devserver.DevIsBase})
	wantRefusal(t, s.Client.DeleteImage(s.ctx(), "base"), client.ErrConflict, "cannot be deleted")
	must(t, s.Client.DeleteImage(s.ctx(), "dev"))
	images, err := s.Client.Images(s.ctx())
	if err != nil || len(images) != 3 || !s.hasBlob(images[0].Digest) || images[1].Name != "dev" || images[1].Digest != "" {
		t.Errorf("the images are %+v, %v", images, err)
	}
}

func TestUsageCountsSharedBlocksOnce(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		const mib, slack = 1 << 20, 12 << 20
		about := func(what string, got, want int64) {
			t.Helper()
			if got < want || got > want+slack {
				t.Errorf("%s is %d MiB, want %d", what, got/mib, want/mib)
			}
		}
		b := s.createWith("a", client.MachineOptions{DiskBytes: 1 << 30})
		b.sh("head -c 64M /dev/urandom >kept; head -c 32M /dev/urandom >changed")
		about("a fresh write", s.usage().Machines[0].OwnBytes, 96*mib)
		b.checkpoint(client.CheckpointOptions{})
		b.sh("dd if=/dev/urandom of=changed bs=1M count=32 conv=notrunc,fsync iflag=fullblock")
		b.save("saved", client.SaveOptions{})
		_, err := s.Client.CreateVolume(s.ctx(), "data", client.VolumeOptions{SizeBytes: 1 << 30})
		must(t, err)
		other := s.createAsImageSays("b", client.MachineOptions{Image: "saved", Volumes: []client.Mount{{Volume: "data", Path: "/data"}}})
		other.sh("head -c 16M /dev/urandom >more; head -c 24M /dev/urandom >/data/file")
		other.pause()

		u := s.usage()
		first, second := u.Machines[0], u.Machines[1]
		about("the first disk", first.DiskBytes, 96*mib)
		about("what its checkpoint adds", first.CheckpointBytes, 32*mib)
		about("the checkpoint's own", first.Checkpoints[0].OwnBytes, 32*mib)
		about("the first machine's own", first.OwnBytes, 32*mib)
		about("the second disk", second.DiskBytes, 112*mib)
		about("the second machine's own", second.OwnBytes, 16*mib)
		template := u.Images[len(u.Images)-1]
		about("the template", template.TemplateBytes, 96*mib)
		about("the template's own", template.OwnBytes, 0)
		about("the volume's own", u.Volumes[0].OwnBytes, 24*mib)
		about("all the data", u.DataBytes, 168*mib)
		if v, err := s.Client.Volume(s.ctx(), "data"); err != nil || v.UsedBytes != u.Volumes[0].Bytes {
			t.Errorf("the volume is %+v, %v, and its usage is %+v", v, err, u.Volumes[0])
		}
		if u.Pool.FreeBytes <= 0 || u.Pool.Bytes-u.Pool.FreeBytes < u.DataBytes || u.Host.FreeBytes <= 0 || u.ProgramBytes == 0 {
			t.Errorf("the usage is %+v", u)
		}

		b.hibernate()
		if first := s.usage().Machines[0]; first.SnapshotBytes == 0 || first.Bytes != first.DiskBytes+first.CheckpointBytes+first.SnapshotBytes {
			t.Errorf("the hibernated machine has %+v", first)
		}
		if a, b := b.info().State, other.info().State; a != client.Hibernated || b != client.Paused {
			t.Errorf("measuring left the machines %s and %s", a, b)
		}
	})
}
