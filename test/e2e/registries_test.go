package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/image/imagetest"
)

var registryAccount = client.RegistryCredentials{Username: imagetest.Username, Password: imagetest.Password}

func (s *site) loopbackRegistry() *imagetest.Registry {
	return imagetest.NewRegistry(s.t, s.net.Listen("127.0.0.1:5000"))
}

// layeredBusybox has one of each thing that a layer can do.
func layeredBusybox(t *testing.T) imagetest.Image {
	img := imagetest.Busybox(t, []imagetest.Entry{
		imagetest.File("srv/gone", "x"), imagetest.File("srv/tree/gone", "x"), imagetest.File("srv/opaque/gone", "x"),
		imagetest.File("srv/one", "linked").WithOwner(70000, 70001).WithMode(0o604), imagetest.Link("srv/two", "srv/one"),
		imagetest.Dir("usr/bin"), imagetest.Symlink("sbin", "/usr/bin"),
		imagetest.File("srv/zeros", strings.Repeat("\x00", 1<<20)+"end"),
	}, []imagetest.Entry{
		imagetest.File("srv/.wh.gone", ""), imagetest.File("srv/.wh.tree", ""),
		imagetest.File("srv/opaque/new", "x"), imagetest.File("srv/opaque/.wh..wh..opq", ""),
		imagetest.Probe(t, "sbin/plain"),
		imagetest.Probe(t, "sbin/setuid").WithMode(0o4755),
		imagetest.Probe(t, "sbin/capable").WithCapability(unix.CAP_NET_RAW),
		imagetest.Dir("srv/steer").WithAttribute("trusted.overlay.redirect", "/etc"), imagetest.File("srv/steer/own", "x"),
		{Header: tar.Header{Typeflag: tar.TypeChar, Name: "srv/device", Mode: 0o666, Devmajor: 1, Devminor: 5}},
	})
	img.Zstd, img.Config.User, img.Config.WorkingDir = true, "app", "/srv"
	img.Config.Env = append(img.Config.Env, "GREETING=hello there")
	return img
}

func TestPulledImagesBoot(t *testing.T) { on(t, "gvisor", testPulledImagesBoot) }

func testPulledImagesBoot(t *testing.T, s *site) {
	registry := s.loopbackRegistry()
	reference := registry.Push(imagetest.Private+"busybox:1", layeredBusybox(t))
	if _, err := s.Client.PullImage(s.ctx(), reference, client.PullOptions{}); err == nil || !strings.Contains(err.Error(), "without credentials") {
		t.Fatalf("a pull without credentials gave %v", err)
	}
	img, err := s.Client.PullImage(s.ctx(), reference, client.PullOptions{Credentials: registryAccount})
	must(t, err)
	if img.Name != reference || !strings.Contains(img.Source, reference+"@sha256:") {
		t.Errorf("got %+v", img)
	}

	b := s.createWith("busybox", client.MachineOptions{Image: reference})
	b.want(`echo $(find . | sort)`, ". ./one ./opaque ./opaque/new ./steer ./steer/own ./two ./zeros")
	b.want(`stat -c '%h %u:%g %a %Y' one; test one -ef two && cat two`, fmt.Sprintf("2 70000:70001 604 %d\nlinked", imagetest.Time.Unix()))
	b.want(`stat -c %Y /bin; wc -c <zeros; tr -d '\0' <zeros`, fmt.Sprintf("%d\n1048579\nend", imagetest.Time.Unix()))
	b.want(`readlink /sbin; /usr/bin/plain GREETING`, "/usr/bin\nuid=1000 euid=1000 gid=1000 caps=0 dir=/srv GREETING=hello there")
	b.want(`stat -c %a /sbin/setuid; setuid | cut -d' ' -f1,2`, "4755\nuid=1000 euid=0")
	b.want(`capable`, "uid=1000 euid=1000 gid=1000 caps=2000 dir=/srv")
	// gVisor would crash at the question for the size.
	const askForSize = `plain -attribute security.capability /sbin/capable`
	if s.vm {
		b.want(askForSize, "20\n20")
	} else {
		b.want(askForSize, "operation not supported\n20")
		b.hibernate()
		b.want(askForSize, "operation not supported\n20")
	}
	must(t, b.Destroy(s.ctx()))

	scratch := imagetest.Scratch(t)
	scratch.Config.User, scratch.Config.Env, scratch.Config.WorkingDir = "65532:65533", []string{"A=1"}, "/in/no/layer"
	_, err = s.Client.PullImage(s.ctx(), registry.Push(imagetest.Private+"scratch:1", scratch), client.PullOptions{Name: "scratch", Credentials: registryAccount})
	must(t, err)
	b = s.createWith("scratch", client.MachineOptions{Image: "scratch"})
	out, err := b.Command(s.ctx(), "/probe", "A").Output()
	if err != nil || string(out) != "uid=65532 euid=65532 gid=65533 caps=0 dir=/in/no/layer A=1\n" {
		t.Errorf("got %q and error %v", out, err)
	}
	// An image without attributes gets no guard.
	out, err = b.Command(s.ctx(), "/probe", "-attribute", "user.none", "/probe").Output()
	if err != nil || string(out) != "no data available\nno data available\n" {
		t.Errorf("got %q and error %v", out, err)
	}

	records, err := filepath.Glob(string(s.Data) + "/roost.db*")
	must(t, err)
	kept := s.Log()
	for _, name := range records {
		data, err := os.ReadFile(name)
		must(t, err)
		kept += string(data)
	}
	if !strings.Contains(kept, reference) || strings.Contains(kept, imagetest.Password) {
		t.Error("the server's records and log should have the reference, and not the password")
	}
}

// imageState lists the images, and the files that they and their making take.
func (s *site) imageState() string {
	s.t.Helper()
	images, err := s.Client.Images(s.ctx())
	must(s.t, err)
	var state strings.Builder
	for _, img := range images {
		fmt.Fprintln(&state, img.Name, img.Digest)
	}
	work := blob.Open(s.Data.Blobs()).WorkDir()
	must(s.t, filepath.WalkDir(s.Data.Blobs(), func(path string, _ fs.DirEntry, err error) error {
		if path != work {
			fmt.Fprintln(&state, path)
		}
		if errors.Is(err, fs.ErrNotExist) { // it is being cleared
			return nil
		}
		return err
	}))
	return state.String()
}

func TestRefusedImagesLeaveNothing(t *testing.T) {
	on(t, "gvisor", testRefusedImagesLeaveNothing, "--max-image-size", "4M")
}

func testRefusedImagesLeaveNothing(t *testing.T, s *site) {
	registry := s.loopbackRegistry()
	pull := func(ctx context.Context, reference string) error {
		_, err := s.Client.PullImage(ctx, reference, client.PullOptions{Name: "app"})
		return err
	}
	load := func(ctx context.Context, archive io.Reader) error {
		_, err := s.Client.ImportImage(ctx, archive, client.ImportOptions{Name: "app"})
		return err
	}
	ending := func(entries ...imagetest.Entry) imagetest.Image {
		return imagetest.Image{Layers: [][]imagetest.Entry{{imagetest.File("first", "x")}, entries}}
	}
	good := ending(imagetest.File("f", strings.Repeat("x", 1<<20)))
	must(t, load(s.ctx(), bytes.NewReader(good.Archive(t))))
	before := s.imageState()
	check := func(what string, err, kind error, words string) {
		t.Helper()
		if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want %q: %s", what, err, kind, words)
		}
		if after := s.imageState(); after != before {
			t.Fatalf("%s: there was\n%s\nand now there is\n%s", what, before, after)
		}
	}

	outside := t.TempDir()
	climb := strings.Repeat("../", 20) + outside[1:]
	must(t, os.WriteFile(outside+"/kept", nil, 0o600))
	for what, c := range map[string]struct {
		img   imagetest.Image
		kind  error
		words string
	}{
		"a path":          {ending(imagetest.File(climb+"/new", "x")), client.ErrInvalid, "leaves the image's root"},
		"a hard link":     {ending(imagetest.Link("l", climb+"/kept")), client.ErrInvalid, "leaves the image's root"},
		"a symbolic link": {ending(imagetest.Symlink("l", climb), imagetest.File("l/new", "x")), client.ErrInvalid, "leaves the image's root"},
		"an architecture": {imagetest.Image{Arch: imagetest.OtherArch}, client.ErrInvalid, "is for linux/s390x"},
		"a size":          {ending(imagetest.File("f", strings.Repeat("x", 5<<20))), client.ErrTooLarge, "size limit of 4MiB"},
	} {
		check(what+" in a registry", pull(s.ctx(), registry.Push("app:1", c.img)), c.kind, c.words)
		check(what+" in an archive", load(s.ctx(), bytes.NewReader(c.img.Archive(t))), c.kind, c.words)
	}
	if left, _ := os.ReadDir(outside); len(left) != 1 {
		t.Errorf("the directory outside has %v", left)
	}

	blobs := imagetest.Blobs{}
	top := blobs.Add(t, good)
	manifest, err := v1.ParseManifest(bytes.NewReader(blobs[top.Digest]))
	must(t, err)
	last := manifest.Layers[1].Digest
	blobs[last][4] ^= 1
	check("a digest in a registry", pull(s.ctx(), registry.PushBlobs("app:1", blobs, top)), client.ErrInvalid, "does not match its digest")
	check("a digest in an archive", load(s.ctx(), bytes.NewReader(blobs.Archive(t, top))), client.ErrInvalid, "does not match its digest")

	archive := imagetest.DockerArchive(t, map[string]imagetest.Image{"registry.test/app:1": good})
	check("a truncated archive", load(s.ctx(), bytes.NewReader(archive[:len(archive)/2])), client.ErrInvalid, "truncated")
	// The refusal comes while the client is still sending.
	check("an archive past the limit", load(s.ctx(), io.MultiReader(bytes.NewReader(archive), bytes.NewReader(make([]byte, 64<<20)))), client.ErrTooLarge, "size limit")

	// interrupted runs work, calls stop once the server has begun, and waits for all to be as before.
	interrupted := func(what string, work func() error, begun string, stop func()) {
		t.Helper()
		result := make(chan error, 1)
		go func() { result <- work() }()
		await(t, what+" to begin", func() bool { return strings.Contains(s.imageState(), begun) })
		stop()
		if <-result == nil {
			t.Errorf("%s succeeded", what)
		}
		await(t, what+" to be cleared", func() bool { return s.imageState() == before })
	}
	reference := registry.Push("app:1", good)
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, last.Hex) {
			<-r.Context().Done()
		}
		return r.Context().Err() != nil
	})
	ctx, cancel := context.WithCancel(s.ctx())
	interrupted("a cancelled pull", func() error { return pull(ctx, reference) }, "/tree/first", cancel)
	interrupted("a pull whose server dies", func() error { return pull(s.ctx(), reference) }, "/tree/first", s.Restart)

	rest, more := io.Pipe()
	defer more.Close()
	ctx, cancel = context.WithCancel(s.ctx())
	interrupted("a cancelled import", func() error { return load(ctx, io.MultiReader(bytes.NewReader(archive[:1<<19]), rest)) }, blob.Open(s.Data.Blobs()).WorkDir()+"/", cancel)
}
