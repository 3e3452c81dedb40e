package vm

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLoadOrder(t *testing.T) {
	const dep = "k/net.ko.xz: k/middle.ko.xz k/core.ko.xz\nk/middle.ko.xz: k/core.ko.xz\nk/core.ko.xz:\nk/disk.ko.xz: k/core.ko.xz\n"
	want := []string{"k/core.ko.xz", "k/middle.ko.xz", "k/net.ko.xz", "k/disk.ko.xz"}
	if got, err := loadOrder(dep, []string{"net", "disk"}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := loadOrder(dep, []string{"absent"}); err == nil {
		t.Error("a missing module was accepted")
	}
}

func TestCutBundleIsRefused(t *testing.T) {
	var whole bytes.Buffer
	if err := writeBundle(&whole, []byte("kernel"), []byte("boot"), make([]byte, bundleAlign+1)); err != nil {
		t.Fatal(err)
	}
	read := func(size int) (bundle, error) {
		path := filepath.Join(t.TempDir(), "bundle")
		if err := os.WriteFile(path, whole.Bytes()[:size], 0o644); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		return readBundle(file)
	}
	want := bundleIndex{extent{bundleAlign, bundleAlign}, extent{2 * bundleAlign, 2 * bundleAlign}, bundleMagic}
	if b, err := read(whole.Len()); err != nil || b.bundleIndex != want {
		t.Errorf("got %+v, %v; want %+v", b.bundleIndex, err, want)
	}
	for _, size := range []int{0, 5, whole.Len() - 1} {
		if _, err := read(size); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
}
