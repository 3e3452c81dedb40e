package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/image/rootfs"
)

var limits = rootfs.Limits{Bytes: 1 << 20, Entries: 1000, Room: func() int64 { return 1 << 40 }}

// sample has two layers, whose files are sampleFiles.
func sample() imagetest.Image {
	return imagetest.Image{Layers: [][]imagetest.Entry{
		{imagetest.File("a", "1"), imagetest.File("b", "2")},
		{imagetest.File(".wh.a", ""), imagetest.File("c", "3")},
	}}
}

const sampleFiles = "b=2 c=3"

func single(data string) imagetest.Image {
	return imagetest.Image{Layers: [][]imagetest.Entry{{imagetest.File("f", data)}}}
}

// files unpacks an image, and lists what is in its root.
func files(ctx context.Context, t *testing.T, img *Image) (string, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "tree")
	tree, err := rootfs.Create(dir, limits)
	must(t, err)
	defer tree.Close()
	if err := img.Unpack(ctx, tree, io.Discard); err != nil {
		return "", err
	}
	names, err := fs.Glob(os.DirFS(dir), "*")
	must(t, err)
	for i, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		names[i] += "=" + string(data)
	}
	return strings.Join(names, " "), nil
}

func pull(t *testing.T, remote Remote) (string, error) {
	t.Helper()
	r, err := NewRegistry(remote)
	if err != nil {
		return "", err
	}
	return pullFrom(t.Context(), t, r)
}

func pullFrom(ctx context.Context, t *testing.T, r *Registry) (string, error) {
	t.Helper()
	defer r.Close()
	img, _, err := r.Image(ctx, limits)
	if err != nil {
		return "", err
	}
	return files(ctx, t, img)
}

// load returns an archive's files, after the image's name if it has one.
func load(t *testing.T, archive []byte, choice string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	a, err := ReadArchive(t.Context(), bytes.NewReader(archive), dir, limits)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%s is left", left[0].Name())
	}
	if err != nil {
		return "", err
	}
	defer a.Close()
	img, name, err := a.Image(t.Context(), choice, limits)
	if err != nil {
		return "", err
	}
	got, err := files(t.Context(), t, img)
	return strings.TrimSpace(name + " " + got), err
}

func manifestOf(t *testing.T, blobs imagetest.Blobs, d v1.Descriptor) (m v1.Manifest) {
	t.Helper()
	must(t, json.Unmarshal(blobs[d.Digest], &m))
	return m
}

// put stores any data as a blob.
func put(blobs imagetest.Blobs, data []byte) v1.Descriptor {
	d := v1.Descriptor{Digest: imagetest.Digest(data), Size: int64(len(data))}
	blobs[d.Digest] = data
	return d
}

// outcome checks a result: want(t, "a=1")(pull(...)).
type outcome func(got string, err error)

func want(t *testing.T, files string) outcome {
	return func(got string, err error) {
		t.Helper()
		if err != nil || got != files {
			t.Errorf("got %.100q and error %v, want %.100q", got, err, files)
		}
	}
}

func wantFault(t *testing.T, kind fault.Kind, words string) outcome {
	return func(_ string, err error) {
		t.Helper()
		if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v (%s), want a fault of the kind %s that says %q", err, fault.KindOf(err), kind, words)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
