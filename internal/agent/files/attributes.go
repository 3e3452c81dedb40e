package files

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// Report is told of each file that an operation has made or changed.
type Report func(wire.Affected) error

func badMode(mode uint32) error {
	return errno.New(unix.EINVAL, "mode %o is not a set of permission bits such as 644", mode)
}

// Chmod sets permission bits. It follows a link at path, passes over those below,
// and stops at the first failure.
func Chmod(ctx context.Context, path string, c wire.Chmod, report Report) error {
	if c.Mode > 0o7777 {
		return badMode(c.Mode)
	}
	// A mode that shuts the owner out of a directory must reach it last.
	const enter = unix.S_IRUSR | unix.S_IXUSR
	return visitor{recursive: c.Recursive, bottomUp: c.Mode&enter != enter, change: func(path, target string, link bool) error {
		if link {
			return nil
		}
		if err := unix.Chmod(target, c.Mode); err != nil {
			return err
		}
		return report(wire.Affected{Path: path})
	}}.start(ctx, path)
}

// Chown sets the owner, the group or both. It follows a link at path, changes
// those below themselves, and stops at the first failure.
func Chown(ctx context.Context, path string, c wire.Chown, report Report) error {
	uid, err := findID("user", c.User, func(name string) (string, error) {
		u, err := user.Lookup(name)
		if err != nil {
			return "", err
		}
		return u.Uid, nil
	})
	if err != nil {
		return err
	}
	gid, err := findID("group", c.Group, func(name string) (string, error) {
		g, err := user.LookupGroup(name)
		if err != nil {
			return "", err
		}
		return g.Gid, nil
	})
	if err != nil {
		return err
	}
	return visitor{recursive: c.Recursive, change: func(path, target string, _ bool) error {
		err := os.Lchown(target, uid, gid)
		if errors.Is(err, unix.EPERM) && !c.AsRoot {
			return failAt(path, unix.EPERM, "only root may give %s that owner; ask for asRoot", path)
		} else if err != nil {
			return err
		}
		info, err := os.Lstat(target)
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		return report(wire.Affected{Path: path, UID: stat.Uid, GID: stat.Gid})
	}}.start(ctx, path)
}

// findID returns -1, which changes nothing, for an empty name.
func findID(kind, name string, lookUp func(string) (string, error)) (int, error) {
	if name == "" {
		return -1, nil
	}
	text := name
	if strings.Trim(name, "0123456789") != "" {
		text, _ = lookUp(name) // empty, and so no id, after a failure
	}
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return 0, errno.New(unix.EINVAL, "the machine has no %s %q; give a name that it knows, or a number", kind, name)
	}
	return int(id), nil
}

// failAt is an error about one file, in words of our own.
func failAt(path string, code unix.Errno, format string, args ...any) error {
	err := errno.New(code, format, args...)
	err.Path = path[:min(len(path), unix.PathMax)]
	return err
}

// visitor changes a file or a tree.
type visitor struct {
	recursive, bottomUp bool
	// change gets a file's name as the caller knows it, and as it is to be reached.
	change func(path, target string, link bool) error
}

func (v visitor) start(ctx context.Context, path string) error {
	target, info, err := follow(path)
	if err != nil {
		return err
	}
	if info == nil {
		return unix.ENOENT
	}
	return v.visit(ctx, path, target, info.Mode())
}

func (v visitor) visit(ctx context.Context, path, target string, mode fs.FileMode) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	first := func() error { return v.change(path, target, mode.Type() == fs.ModeSymlink) }
	second := func() error {
		if !v.recursive || !mode.IsDir() {
			return nil
		}
		return v.descend(ctx, path, target)
	}
	if v.bottomUp {
		first, second = second, first
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

func (v visitor) descend(ctx context.Context, path, target string) error {
	children, err := os.ReadDir(target)
	if err != nil {
		return err
	}
	for _, child := range children {
		below := filepath.Join(path, child.Name())
		// A tree in use may lose a file between the listing and the change.
		if err := v.visit(ctx, below, join(target, child.Name()), child.Type()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errno.At(below, err)
		}
	}
	return nil
}

// join does not clean the path, for the reason that follow does not.
func join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }
