package imagetest

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// busybox installs Debian's static build where the host has no busybox.
var busybox = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	script := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "scripts", "need-packages.sh")
	if out, err := exec.Command(script, "busybox=busybox-static").CombinedOutput(); err != nil {
		return "", fmt.Errorf("install busybox-static: %w: %s", err, out)
	}
	program, err := exec.LookPath("busybox")
	if err != nil || exec.Command("ldd", program).Run() != nil {
		return program, err
	}
	// The host has the package busybox, which its initramfs may need. So unpack the other beside it.
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	const fetch = `test -d "$1" || { cd "$(mktemp -d "$1.XXXXXX")" && apt-get download busybox-static && dpkg -x ./*.deb . && { mv -T "$PWD" "$1" || rm -r "$PWD"; }; }
		find "$1" -type f -path '*/bin/busybox'`
	out, err := exec.Command("sh", "-c", fetch, "sh", filepath.Join(cache, "roost-busybox-static")).Output()
	if err != nil {
		return "", fmt.Errorf("download busybox-static: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// BusyboxFiles is a root like that of Docker's busybox image: a hard link in /bin
// for each applet, the users root, app (1000) and nobody, and no libc.
func BusyboxFiles(t testing.TB) []Entry {
	t.Helper()
	program, err := busybox()
	must(t, err)
	data, err := os.ReadFile(program)
	must(t, err)
	applets, err := exec.Command(program, "--list").Output()
	must(t, err)
	entries := []Entry{
		Dir("bin"), File("bin/busybox", string(data)).WithMode(0o755),
		Dir("etc"),
		File("etc/passwd", "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n"),
		File("etc/group", "root:x:0:\napp:x:1000:\nnogroup:x:65534:\n"),
		Dir("home"), Dir("home/app").WithOwner(1000, 1000), Dir("root").WithMode(0o700), Dir("tmp").WithMode(0o1777),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, Link(path.Join("bin", applet), "bin/busybox"))
		}
	}
	return entries
}

var probe = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "probe")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-ldflags=-s", "-buildvcs=false", "-o", dir, "github.com/roostvm/roost/internal/image/imagetest/probe")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the probe: %w: %s", err, out)
	}
	return os.ReadFile(filepath.Join(dir, "probe"))
})

// Probe is a static program that prints a line such as
// "uid=0 euid=0 gid=0 caps=ffffffff dir=/", and " NAME=VALUE" for each variable
// that its arguments name.
func Probe(t testing.TB, name string) Entry {
	t.Helper()
	data, err := probe()
	must(t, err)
	return File(name, string(data)).WithMode(0o755)
}
