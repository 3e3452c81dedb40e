package account

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

var sudoer = wire.Account{Name: "user", Sudo: true}

var debian = map[string]string{
	"etc/passwd":            "root:x:0:0:root:/root:/bin/bash\n# a note\nnode:x:1000:1000::/home/node:/bin/sh",
	"etc/group":             "root:x:0:\nsudo:x:27:node\nusers:x:100:\ndocker:x:990:\nnode:x:1000:\nother:x:1001:\n",
	"etc/shadow":            "root:*:1:0:99999:7:::\n",
	"etc/gshadow":           "root:*::\nsudo:*::node\n",
	"etc/.pwd.lock":         "",
	"etc/skel/.profile":     "profile",
	"etc/skel/.config/a.rc": "a",
	"bin/bash":              "",
}

func newSystem(t *testing.T, files map[string]string) (root string) {
	t.Helper()
	root = t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// describe gives a line for each file under root.
func describe(t *testing.T, root string) (lines []string) {
	t.Helper()
	err := filepath.Walk(root, func(path string, info os.FileInfo, err error) error {
		if err == nil && path != root {
			text, _ := os.ReadFile(path)
			owner := info.Sys().(*syscall.Stat_t)
			lines = append(lines, fmt.Sprintf("%s %o %d:%d %s", path[len(root)+1:], info.Mode().Perm(), owner.Uid, owner.Gid, text))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestEnsureMakesAnAccount(t *testing.T) {
	for name, c := range map[string]struct {
		files   map[string]string
		account wire.Account
		info    wire.AccountInfo
		want    []string
		absent  string
	}{
		"Debian": {debian, sudoer, wire.AccountInfo{UID: 1001, GID: 1002, Shell: "/bin/bash"}, []string{
			"etc/passwd 755 0:0 " + debian["etc/passwd"] + "\nuser:x:1001:1002::/home/user:/bin/bash\n",
			"etc/group 755 0:0 root:x:0:\nsudo:x:27:node,user\nusers:x:100:user\ndocker:x:990:user\nnode:x:1000:\nother:x:1001:\nuser:x:1002:\n",
			"etc/shadow 755 0:0 root:*:1:0:99999:7:::\nuser:!:::::::\n",
			"etc/gshadow 755 0:0 root:*::\nsudo:*::node,user\nuser:!::\n",
			"etc/sudoers.d/roost-user-user 440 0:0 user ALL=(ALL:ALL) NOPASSWD: ALL\n",
			"home 755 0:0 ", "home/user 755 1001:1002 ", "home/user/.config 755 1001:1002 ",
			"home/user/.profile 755 1001:1002 profile", "home/user/.config/a.rc 755 1001:1002 a",
		}, ".roost-new"},
		"without sudo": {debian, wire.Account{Name: "user"}, wire.AccountInfo{UID: 1001, GID: 1002, Shell: "/bin/bash"}, []string{
			"etc/group 755 0:0 root:x:0:\nsudo:x:27:node\nusers:x:100:user\ndocker:x:990:\nnode:x:1000:\nother:x:1001:\nuser:x:1002:\n",
		}, "sudoers"},
		"an empty image": {nil, sudoer, wire.AccountInfo{UID: 1000, GID: 1000, Shell: "/bin/sh"}, []string{
			"etc/passwd 644 0:0 root:x:0:0:root:/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n",
			"etc/group 644 0:0 root:x:0:\nuser:x:1000:\n",
		}, "shadow"},
		"a home and a group that are there": {
			map[string]string{"etc/group": "user:x:50:\n", "etc/skel/.profile": "new", "home/user/.profile": "mine"},
			sudoer, wire.AccountInfo{UID: 1000, GID: 50, Shell: "/bin/sh"},
			[]string{"home/user 755 1000:50 ", "home/user/.profile 755 0:0 mine"}, ".roost-new",
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := newSystem(t, c.files)
			r := NewRegistry(root)
			c.info.Home, c.info.Made = "/home/user", true
			if info, err := r.Ensure(c.account); err != nil || info != c.info {
				t.Fatalf("got %+v, %v; want %+v", info, err, c.info)
			}
			made := describe(t, root)
			for _, line := range c.want {
				if !slices.Contains(made, line) {
					t.Errorf("no %q among %q", line, made)
				}
			}
			if strings.Contains(strings.Join(made, ""), c.absent) {
				t.Errorf("%s is among %q", c.absent, made)
			}
			c.info.Made = false
			if info, err := r.Ensure(sudoer); err != nil || info != c.info || !slices.Equal(describe(t, root), made) {
				t.Errorf("a second call gave %+v, %v, and left %q", info, err, describe(t, root))
			}
		})
	}
}

func TestEnsureCompletesWhatWasCutShort(t *testing.T) {
	whole := newSystem(t, debian)
	if _, err := NewRegistry(whole).Ensure(sudoer); err != nil {
		t.Fatal(err)
	}
	order := []string{"home/user/.config/a.rc", "home/user/.profile", "etc/sudoers.d/roost-user-user", "etc/shadow", "etc/gshadow", "etc/group", "etc/passwd"}
	for done := range order {
		root := newSystem(t, debian)
		_, err := NewRegistry(root).Ensure(sudoer)
		for _, name := range order[done:] { // as if these had not been renamed
			path := filepath.Join(root, name)
			err = errors.Join(err, os.Rename(path, path+".roost-new"))
			if old, existed := debian[name]; existed {
				err = errors.Join(err, os.WriteFile(path, []byte(old), 0o755))
			}
		}
		info, again := NewRegistry(root).Ensure(sudoer)
		if err != nil || again != nil || !info.Made || !slices.Equal(describe(t, root), describe(t, whole)) {
			t.Errorf("cut before %s: got %+v, %v, %v, and %q", order[done], info, err, again, describe(t, root))
		}
	}
}

func TestEnsureMakesOneOfMany(t *testing.T) {
	r := NewRegistry(newSystem(t, debian))
	var calls sync.WaitGroup
	var made atomic.Int32
	for range 8 {
		calls.Go(func() {
			if info, err := r.Ensure(sudoer); err != nil {
				t.Error(err)
			} else if info.Made {
				made.Add(1)
			}
		})
	}
	if calls.Wait(); made.Load() != 1 {
		t.Errorf("%d calls made the account", made.Load())
	}
}

func TestEnsureRefusesBadNames(t *testing.T) {
	root := newSystem(t, debian)
	before := describe(t, root)
	for _, name := range []string{"", "a:b", "a\nb", "user\n", "../x", "-a", "a b", "ALL", "a.b", strings.Repeat("a", 33)} {
		_, err := NewRegistry(root).Ensure(wire.Account{Name: name, Sudo: true})
		if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Code != "EINVAL" {
			t.Errorf("%q: got %v", name, err)
		}
	}
	if after := describe(t, root); !slices.Equal(before, after) {
		t.Errorf("the files became %q", after)
	}
}
