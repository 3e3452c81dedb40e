package build

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
)

func limits(room int64) Limits { return Limits{Bytes: 1 << 20, Room: func() int64 { return room }} }

// packed lists what a step would send to the guest.
func packed(c *Context, step plan.Copy) (string, error) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	if err := errors.Join((&Build{Context: c}).packContext(w, &step), w.Close()); err != nil {
		return "", err
	}
	var entries []string
	for r := tar.NewReader(&buf); ; {
		h, err := r.Next()
		if err != nil {
			return strings.Join(entries, " "), nil
		}
		data, _ := io.ReadAll(r)
		entries = append(entries, strings.TrimSuffix(h.Name+"="+string(data)+h.Linkname, "="))
	}
}

func TestSourcesStayInsideTheContext(t *testing.T) {
	archive := func(entries ...imagetest.Entry) string {
		return string(imagetest.Zstd(t, imagetest.Tar(t, entries...)))
	}
	dir := t.TempDir()
	c, err := ReadContext(strings.NewReader(archive(
		imagetest.File("etc/passwd", "ours"), imagetest.File("a/x.go", "x"), imagetest.File("b/y.go", "y"), imagetest.Link("b/z", "a/x.go"),
		imagetest.File("[id].js", "js"), imagetest.Symlink("up", "../../etc"), imagetest.Symlink("abs", "/etc/passwd"),
		imagetest.Symlink("host", "/bin/sh"), imagetest.Symlink("loop", "loop"),
		imagetest.File("good.tar", archive(imagetest.File("/f", "in"))), imagetest.File("evil.tar", archive(imagetest.File("../f", ""))),
		imagetest.File("text.gz", string(imagetest.Gzip(t, nil))[:3]),
	)), dir, limits(1<<30))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the host has %v", entries)
	}
	for source, want := range map[string]string{
		"abs": "abs=ours", "up/passwd": "passwd=ours", "../../etc": "./ ./passwd=ours", "b": "./ ./y.go=y ./z=x",
		"[ab]/*.go": "x.go=x y.go=y", "*.rs": "", "[id].js": "[id].js=js", "good.tar": "./f=in", "text.gz": "text.gz=\x1f\x8b\x08",
		"host": "host: no such file or directory", "loop": "follow /loop: too many levels of symbolic links",
		"evil.tar": `evil.tar cannot be read as a tar archive: the name "../f" is too long or leads out of its archive`,
	} {
		got, err := packed(c, plan.Copy{Files: plan.Files{Sources: []string{source}}, Unpack: true})
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

// tarOf makes an archive of entries that a context does not keep.
func tarOf(t *testing.T, kind byte, count, size int) []byte {
	t.Helper()
	var buf bytes.Buffer
	w, filling := tar.NewWriter(&buf), strings.Repeat("x", size)
	for range count {
		h, data := tar.Header{Typeflag: kind, Name: "x", Size: int64(size)}, filling
		if kind == tar.TypeXGlobalHeader {
			h, data = tar.Header{Typeflag: kind, PAXRecords: map[string]string{"comment": filling}}, ""
		}
		headerErr := w.WriteHeader(&h)
		if _, err := io.WriteString(w, data); errors.Join(headerErr, err) != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestSkippedEntriesWithinTheLimitDoNoHarm(t *testing.T) {
	for _, kind := range []byte{'Z', tar.TypeXGlobalHeader} {
		c, err := ReadContext(bytes.NewReader(tarOf(t, kind, 2, 400<<10)), t.TempDir(), limits(1<<30))
		if err != nil {
			t.Fatal(err)
		}
		if names, _ := c.List("/"); len(names) > 0 {
			t.Errorf("the context has %q", names)
		}
		c.Close()
	}
}

func TestBadContextsAreRefused(t *testing.T) {
	whole := imagetest.Tar(t, imagetest.File("a", "text"))
	for name, c := range map[string]struct {
		archive []byte
		room    int64
		want    fault.Kind
	}{
		"no end marker":   {whole[:1024], 1 << 30, fault.Invalid},
		"cut in a file":   {whole[:514], 1 << 30, fault.Invalid},
		"not a tar":       {bytes.Repeat([]byte("text"), 500), 1 << 30, fault.Invalid},
		"leaves the root": {imagetest.Tar(t, imagetest.File("a/../../b", "")), 1 << 30, fault.Invalid},
		"through a link":  {imagetest.Tar(t, imagetest.Symlink("a", "/tmp"), imagetest.File("a/b", "")), 1 << 30, fault.Invalid},
		"link to nothing": {imagetest.Tar(t, imagetest.Link("a", "/etc/passwd")), 1 << 30, fault.Invalid},
		"too large":       {imagetest.Gzip(t, imagetest.Tar(t, imagetest.File("a", "a"), imagetest.File("b", strings.Repeat("b", 1<<20)))), 1 << 30, fault.TooLarge},
		"skipped entries": {tarOf(t, 'Z', 3, 400<<10), 1 << 30, fault.TooLarge},
		"only headers":    {tarOf(t, tar.TypeXGlobalHeader, 20, 900<<10), 1 << 30, fault.TooLarge},
		"no room":         {whole, 100, fault.NoSpace},
	} {
		if _, err := ReadContext(bytes.NewReader(c.archive), t.TempDir(), limits(c.room)); fault.KindOf(err) != c.want {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}
