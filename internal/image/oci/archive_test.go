package oci

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
)

const (
	app = "registry.test/app:1"
	db  = "registry.test/db:latest"
)

func compressed(t *testing.T, program string, data []byte) []byte {
	t.Helper()
	if out, err := exec.Command("../../../scripts/need-packages.sh", "xz=xz-utils", "bzip2", "zstd").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cmd := exec.Command("sh", "-c", program)
	cmd.Stdin = bytes.NewReader(data)
	out, err := cmd.Output()
	must(t, err)
	return out
}

func TestCompressedAndTruncatedArchives(t *testing.T) {
	plain := imagetest.DockerArchive(t, map[string]imagetest.Image{app: sample()})
	for _, program := range []string{"cat", "gzip", "zstd", "pzstd -q", "xz", "bzip2"} {
		t.Run(program, func(t *testing.T) {
			data := compressed(t, program, plain)
			want(t, app+" "+sampleFiles)(load(t, data, ""))
			for _, size := range []int{len(data) / 4 &^ 63, len(data) / 2, len(data) - 1} {
				wantFault(t, fault.Invalid, "truncated")(load(t, data[:size], ""))
			}
		})
	}
	for size := 512; size < len(plain); size += 512 {
		wantFault(t, fault.Invalid, "the archive is truncated")(load(t, plain[:size], ""))
	}
	damaged := imagetest.Gzip(t, plain)
	damaged[len(damaged)-6] ^= 1 // its checksum
	wantFault(t, fault.Invalid, "damaged")(load(t, damaged, ""))
	wantFault(t, fault.TooLarge, "window")(load(t, compressed(t, "zstd --long=28", plain), ""))
}

func TestChoosingFromAnArchive(t *testing.T) {
	shared := single("db")
	shared.Layers = append(sample().Layers, shared.Layers...)
	blobs := imagetest.Blobs{}
	first, second := blobs.AddMultiPlatform(t, sample()), blobs.Add(t, shared)
	for _, archive := range [][]byte{
		imagetest.DockerArchive(t, map[string]imagetest.Image{app: sample(), db: shared}),
		blobs.Archive(t, imagetest.Named(first, app), imagetest.Named(second, db)),
	} {
		wantFault(t, fault.Invalid, "--select: "+app+", "+db)(load(t, archive, ""))
		wantFault(t, fault.NotFound, "it has "+app+", "+db)(load(t, archive, "registry.test/other"))
		want(t, app+" "+sampleFiles)(load(t, archive, app))
		want(t, db+" "+sampleFiles+" f=db")(load(t, archive, "registry.test/db"))
	}

	nameless := blobs.Archive(t, second, blobs.Add(t, single("1")))
	wantFault(t, fault.Invalid, "--select: "+second.Digest.Hex[:12])(load(t, nameless, ""))
	want(t, sampleFiles+" f=db")(load(t, nameless, second.Digest.Hex[:12]))

	want(t, app+" "+sampleFiles)(load(t, blobs.Archive(t, imagetest.Named(first, app), imagetest.Named(first, db)), ""))
	want(t, sampleFiles)(load(t, blobs.Archive(t, imagetest.Named(first, "3.20")), ""))
	want(t, "f=1")(load(t, blobs.Archive(t, blobs.Add(t, imagetest.Image{Arch: imagetest.OtherArch}), blobs.Add(t, single("1"))), ""))
}

func TestFlawedArchivesAreRefused(t *testing.T) {
	docker := imagetest.DockerArchive(t, map[string]imagetest.Image{app: single("original")})
	manifest := func(text string, more ...imagetest.Entry) []byte {
		return imagetest.Tar(t, append(more, imagetest.File("manifest.json", text))...)
	}
	const configC = `[{"Config":"c"}]`
	blobs := imagetest.Blobs{}
	top := blobs.Add(t, sample())
	delete(blobs, manifestOf(t, blobs, top).Layers[1].Digest)
	for name, c := range map[string]struct {
		data  []byte
		kind  fault.Kind
		words string
	}{
		"nothing":                  {nil, fault.Invalid, "not an OCI or Docker image archive"},
		"text":                     {[]byte(strings.Repeat("FROM x\n", 100)), fault.Invalid, "not an OCI or Docker image archive"},
		"a filesystem":             {imagetest.Tar(t, imagetest.File("bin/sh", "")), fault.Invalid, "not docker export"},
		"an altered layer":         {bytes.Replace(docker, []byte("original"), []byte("replaced"), 1), fault.Invalid, "does not match its diff id"},
		"an altered configuration": {bytes.Replace(docker, []byte(`"layers"`), []byte(`"LAYERS"`), 1), fault.Invalid, "does not match its digest"},
		"a missing layer":          {blobs.Archive(t, top), fault.Invalid, "layer 2 of 2: the archive lacks"},
		"a member that leaves":     {manifest(configC, imagetest.File("../c", "{}")), fault.Invalid, "leaves"},
		"a manifest that leaves":   {manifest(`[{"Config":"../c"}]`), fault.Invalid, "leaves"},
		"a link that leaves":       {manifest(configC, imagetest.Symlink("c", "../d")), fault.Invalid, "leaves"},
		"a loop":                   {manifest(configC, imagetest.Symlink("c", "c")), fault.Invalid, "lacks"},
		"a malformed manifest":     {manifest(`{}`), fault.Invalid, "manifest.json: it is malformed"},
		"a large archive":          {imagetest.Gzip(t, manifest(strings.Repeat(" ", 2<<20))), fault.TooLarge, "--max-image-size"},
		"much that yields nothing": {bytes.Repeat(imagetest.Gzip(t, nil), 60000), fault.TooLarge, "--max-image-size"},
	} {
		t.Run(name, func(t *testing.T) { wantFault(t, c.kind, c.words)(load(t, c.data, "")) })
	}

	full := limits
	full.Room = func() int64 { return 0 }
	_, err := ReadArchive(t.Context(), bytes.NewReader(docker), t.TempDir(), full)
	wantFault(t, fault.NoSpace, "no room")("", err)
}

func FuzzArchive(f *testing.F) {
	docker := imagetest.DockerArchive(f, map[string]imagetest.Image{app: sample()})
	for _, data := range [][]byte{docker, sample().Archive(f), imagetest.Gzip(f, docker), imagetest.Zstd(f, docker), []byte("\xfd7zXZ\x00\x00\x04\xe6\xd6\xb4\x46")} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		a, err := ReadArchive(t.Context(), bytes.NewReader(data), t.TempDir(), limits)
		if err == nil {
			defer a.Close()
			_, _, err = a.Image(t.Context(), "", limits)
		}
		if err != nil && fault.KindOf(err) == fault.Internal {
			t.Errorf("the error is not fit for a user: %v", err)
		}
	})
}
