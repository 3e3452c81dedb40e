package oci

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/image/imagetest"
)

// eachSource checks the same blobs from a registry and from an archive.
func eachSource(t *testing.T, check outcome, build func(imagetest.Blobs) v1.Descriptor) {
	t.Helper()
	blobs := imagetest.Blobs{}
	top := build(blobs)
	check(pull(t, Remote{Reference: imagetest.NewRegistry(t, nil).PushBlobs("app:1", blobs, top)}))
	check(load(t, blobs.Archive(t, top), ""))
}

func TestImagesThatWork(t *testing.T) {
	withZstd := sample()
	withZstd.Zstd = true
	eachSource(t, want(t, sampleFiles), func(b imagetest.Blobs) v1.Descriptor { return b.Add(t, sample()) })
	eachSource(t, want(t, sampleFiles), func(b imagetest.Blobs) v1.Descriptor { return b.AddMultiPlatform(t, withZstd) })
	eachSource(t, want(t, sampleFiles), func(b imagetest.Blobs) v1.Descriptor { return b.AddIndex(t, b.AddMultiPlatform(t, sample())) })
	eachSource(t, want(t, ""), func(b imagetest.Blobs) v1.Descriptor { return b.Add(t, imagetest.Image{}) })
	eachSource(t, want(t, "f=old"), func(b imagetest.Blobs) v1.Descriptor {
		newer := b.Add(t, single("new"))
		newer.Platform.Variant = "v9"
		return b.AddIndex(t, newer, b.Add(t, single("old")))
	})
}

func TestFlawedImagesAreRefused(t *testing.T) {
	type build = func(*testing.T, imagetest.Blobs) v1.Descriptor
	configured := func(edit func(*v1.ConfigFile)) build {
		return func(t *testing.T, b imagetest.Blobs) v1.Descriptor {
			img := sample()
			img.Edit = edit
			return b.Add(t, img)
		}
	}
	edited := func(edit func(imagetest.Blobs, *v1.Manifest)) build {
		return func(t *testing.T, b imagetest.Blobs) v1.Descriptor {
			m := manifestOf(t, b, b.Add(t, sample()))
			edit(b, &m)
			return put(b, imagetest.JSON(t, m))
		}
	}
	stored := func(change func([]byte) []byte) build {
		return edited(func(b imagetest.Blobs, m *v1.Manifest) { b[m.Layers[1].Digest] = change(b[m.Layers[1].Digest]) })
	}
	flip := func(at int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[at] ^= 1
			return data
		}
	}
	whole := func(img imagetest.Image) build {
		return func(t *testing.T, b imagetest.Blobs) v1.Descriptor { return b.Add(t, img) }
	}
	for name, c := range map[string]struct {
		build build
		kind  fault.Kind
		words string
	}{
		"a layer that still unpacks":   {stored(flip(4)), fault.Invalid, "layer 2 of 2: it does not match its digest"}, // gzip's time stamp
		"a layer that does not":        {stored(flip(30)), fault.Invalid, "layer 2 of 2: it does not match its digest"},
		"a short layer":                {stored(func(data []byte) []byte { return data[:len(data)/2] }), fault.Invalid, "truncated"},
		"a long layer":                 {stored(func(data []byte) []byte { return append(data, 0) }), fault.Invalid, "more than the"},
		"a layer that was pushed cut":  {edited(func(b imagetest.Blobs, m *v1.Manifest) { m.Layers[0] = put(b, b[m.Layers[0].Digest][:40]) }), fault.Invalid, "truncated"},
		"an altered configuration":     {edited(func(b imagetest.Blobs, m *v1.Manifest) { flip(3)(b[m.Config.Digest]) }), fault.Invalid, "configuration: it does not match its digest"},
		"a configuration of no JSON":   {edited(func(b imagetest.Blobs, m *v1.Manifest) { m.Config = put(b, []byte("{")) }), fault.Invalid, "malformed"},
		"a huge configuration":         {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.Config.Size = 1 << 40 }), fault.TooLarge, "4 MiB"},
		"a negative size":              {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.Layers[0].Size = -1 }), fault.Invalid, "malformed"},
		"a stated size past the limit": {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.Layers[1].Size = 1<<63 - 1 }), fault.TooLarge, "--max-image-size"},
		"a small layer past the limit": {whole(single(strings.Repeat("x", 2<<20))), fault.TooLarge, "--max-image-size"},
		"a chart":                      {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.Config.MediaType = "application/x-chart" }), fault.Invalid, "not a container image"},
		"encryption":                   {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.Layers[0].MediaType += "+encrypted" }), fault.Invalid, "encrypted"},
		"schema 1":                     {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.SchemaVersion = 1 }), fault.Invalid, "schema 1"},
		"many layers":                  {edited(func(_ imagetest.Blobs, m *v1.Manifest) { m.Layers = slices.Repeat(m.Layers, 501) }), fault.TooLarge, "1000 layers"},
		"a wrong diff id":              {configured(func(f *v1.ConfigFile) { f.RootFS.DiffIDs[0] = imagetest.Digest(nil) }), fault.Invalid, "layer 1 of 2: it does not match its diff id"},
		"a missing diff id":            {configured(func(f *v1.ConfigFile) { f.RootFS.DiffIDs = f.RootFS.DiffIDs[:1] }), fault.Invalid, "1 diff ids"},
		"an index that lies":           {configured(func(f *v1.ConfigFile) { f.Architecture = imagetest.OtherArch }), fault.Invalid, "is for linux/s390x"},
		"another system":               {configured(func(f *v1.ConfigFile) { f.OS = "windows" }), fault.Invalid, "is for windows/"},
		"a NUL":                        {configured(func(f *v1.ConfigFile) { f.Config.Env = []string{"A=\x00"} }), fault.Invalid, "NUL"},
		"a huge environment":           {configured(func(f *v1.ConfigFile) { f.Config.Env = []string{"A=" + strings.Repeat("x", 70000)} }), fault.TooLarge, "64 KiB"},
		"a path that leaves":           {whole(imagetest.Image{Layers: [][]imagetest.Entry{{imagetest.File("../x", "")}}}), fault.Invalid, "layer 1 of 1: the path"},
		"an index without this architecture": {func(t *testing.T, b imagetest.Blobs) v1.Descriptor {
			return b.AddMultiPlatform(t, imagetest.Image{Arch: "riscv64"})
		}, fault.Invalid, "is for linux/s390x, linux/riscv64, and this server's architecture is linux/" + runtime.GOARCH},
		"an altered manifest": {func(t *testing.T, b imagetest.Blobs) v1.Descriptor {
			d := b.Add(t, sample())
			flip(3)(b[d.Digest])
			return b.AddIndex(t, d)
		}, fault.Invalid, "manifest: it does not match its digest"},
		"deep indexes": {func(t *testing.T, b imagetest.Blobs) v1.Descriptor {
			d := b.Add(t, sample())
			for range maxNesting {
				d = b.AddIndex(t, d)
			}
			return d
		}, fault.Invalid, "nested"},
	} {
		t.Run(name, func(t *testing.T) {
			eachSource(t, wantFault(t, c.kind, c.words), func(b imagetest.Blobs) v1.Descriptor { return c.build(t, b) })
		})
	}
}

func TestDefaults(t *testing.T) {
	source := imagetest.Image{Config: v1.Config{
		Env: []string{"A=1", "UNSET", "=x", "B="}, User: "app:staff", WorkingDir: "srv/app/", Entrypoint: []string{"run"}, Cmd: []string{"-v"},
	}}
	a, err := ReadArchive(t.Context(), bytes.NewReader(source.Archive(t)), t.TempDir(), limits)
	must(t, err)
	defer a.Close()
	img, _, err := a.Image(t.Context(), "", limits)
	must(t, err)
	want := image.Config{Env: []string{"A=1", "B="}, User: "app:staff", WorkDir: "/srv/app", Entrypoint: []string{"run"}, Cmd: []string{"-v"}}
	if !reflect.DeepEqual(img.Config, want) {
		t.Errorf("got %+v", img.Config)
	}
}
