package imagetest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// OtherArch is an architecture that this host does not have.
const OtherArch = "s390x"

// Image describes a container image.
type Image struct {
	Config v1.Config
	Layers [][]Entry
	// Arch is this host's unless set.
	Arch string
	// Zstd compresses the layers with that instead of gzip.
	Zstd bool
	// Edit, if set, changes the configuration before it is stored.
	Edit func(*v1.ConfigFile)
}

// Busybox is BusyboxFiles, with more layers on top.
func Busybox(t testing.TB, layers ...[]Entry) Image {
	t.Helper()
	return Image{
		Config: v1.Config{Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, Cmd: []string{"sh"}},
		Layers: append([][]Entry{BusyboxFiles(t)}, layers...),
	}
}

// Scratch has nothing but a Probe, at /probe.
func Scratch(t testing.TB) Image {
	t.Helper()
	return Image{Config: v1.Config{Entrypoint: []string{"/probe"}}, Layers: [][]Entry{{Probe(t, "probe")}}}
}

// Blobs holds manifests, configurations and layers by their digests.
type Blobs map[v1.Hash][]byte

// Digest returns the SHA-256 of data.
func Digest(data []byte) v1.Hash {
	digest, _, _ := v1.SHA256(bytes.NewReader(data)) // reading memory does not fail
	return digest
}

func (b Blobs) add(kind types.MediaType, data []byte) v1.Descriptor {
	d := v1.Descriptor{MediaType: kind, Size: int64(len(data)), Digest: Digest(data)}
	b[d.Digest] = data
	return d
}

// Add stores an image, and returns its manifest's descriptor.
func (b Blobs) Add(t testing.TB, img Image) v1.Descriptor {
	t.Helper()
	tars, config := img.parts(t)
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: b.add(types.OCIConfigJSON, config)}
	for _, layer := range tars {
		if img.Zstd {
			manifest.Layers = append(manifest.Layers, b.add(types.OCILayerZStd, Zstd(t, layer)))
		} else {
			manifest.Layers = append(manifest.Layers, b.add(types.OCILayer, Gzip(t, layer)))
		}
	}
	d := b.add(manifest.MediaType, JSON(t, manifest))
	d.Platform = &v1.Platform{OS: "linux", Architecture: cmp.Or(img.Arch, runtime.GOARCH)}
	return d
}

// AddIndex stores an index of what is stored already, and returns its descriptor.
func (b Blobs) AddIndex(t testing.TB, manifests ...v1.Descriptor) v1.Descriptor {
	t.Helper()
	return b.add(types.OCIImageIndex, index(t, manifests))
}

// AddMultiPlatform stores img in an index, behind an image for another architecture
// and an attestation.
func (b Blobs) AddMultiPlatform(t testing.TB, img Image) v1.Descriptor {
	t.Helper()
	other := b.Add(t, Image{Arch: OtherArch, Layers: [][]Entry{{File("wrong", OtherArch)}}})
	attestation := b.Add(t, Image{Arch: "unknown"})
	attestation.Platform.OS = "unknown"
	return b.AddIndex(t, other, attestation, b.Add(t, img))
}

// Archive returns a tar in the OCI layout, whose index lists the manifests.
func (b Blobs) Archive(t testing.TB, manifests ...v1.Descriptor) []byte {
	t.Helper()
	var entries []Entry
	for _, digest := range slices.SortedFunc(maps.Keys(b), func(a, b v1.Hash) int { return cmp.Compare(a.Hex, b.Hex) }) {
		entries = append(entries, File("blobs/sha256/"+digest.Hex, string(b[digest])))
	}
	return Tar(t, append(entries, File("index.json", string(index(t, manifests))), File("oci-layout", `{"imageLayoutVersion":"1.0.0"}`))...)
}

// Named gives a manifest a name, for an archive's index.
func Named(d v1.Descriptor, name string) v1.Descriptor {
	d.Annotations = map[string]string{"org.opencontainers.image.ref.name": name}
	return d
}

// Archive returns the image alone, as a tar in the OCI layout.
func (img Image) Archive(t testing.TB) []byte {
	t.Helper()
	blobs := Blobs{}
	return blobs.Archive(t, blobs.Add(t, img))
}

// DockerArchive returns images by name, as "docker save" wrote them before version 25.
func DockerArchive(t testing.TB, images map[string]Image) []byte {
	t.Helper()
	type listing struct {
		Config           string
		RepoTags, Layers []string
	}
	var all []listing
	var entries []Entry
	stored := map[v1.Hash]string{}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		tars, config := images[name].parts(t)
		l := listing{Config: Digest(config).Hex + ".json", RepoTags: []string{name}}
		entries = append(entries, File(l.Config, string(config)))
		for _, layer := range tars {
			path := Digest(append(JSON(t, l), name...)).Hex + "/layer.tar"
			if first, ok := stored[Digest(layer)]; ok {
				entries = append(entries, Symlink(path, "../"+first))
			} else {
				entries, stored[Digest(layer)] = append(entries, File(path, string(layer))), path
			}
			l.Layers = append(l.Layers, path)
		}
		all = append(all, l)
	}
	return Tar(t, append(entries, File("manifest.json", string(JSON(t, all))))...)
}

func (img Image) parts(t testing.TB) (tars [][]byte, config []byte) {
	t.Helper()
	file := v1.ConfigFile{OS: "linux", Architecture: cmp.Or(img.Arch, runtime.GOARCH), Config: img.Config, RootFS: v1.RootFS{Type: "layers"}}
	for _, entries := range img.Layers {
		layer := Tar(t, entries...)
		tars, file.RootFS.DiffIDs = append(tars, layer), append(file.RootFS.DiffIDs, Digest(layer))
	}
	if img.Edit != nil {
		img.Edit(&file)
	}
	return tars, JSON(t, file)
}

func index(t testing.TB, manifests []v1.Descriptor) []byte {
	t.Helper()
	return JSON(t, v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests})
}

// JSON encodes v.
func JSON(t testing.TB, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	must(t, err)
	return data
}

// Gzip compresses data.
func Gzip(t testing.TB, data []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	must(t, err)
	must(t, w.Close())
	return packed.Bytes()
}

// Zstd compresses data.
func Zstd(t testing.TB, data []byte) []byte {
	t.Helper()
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	must(t, err)
	return w.EncodeAll(data, nil)
}
