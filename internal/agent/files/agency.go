package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/metadata"
	"github.com/roostvm/roost/internal/wire"
)

// Agency does file operations on behalf of a user. Unlike the package's functions, its
// methods are called with root's rights and take the Actor's themselves.
type Agency struct {
	// Owner gets all that is made.
	Owner account.User
	// Actor has the rights with which it is done: root, or the Owner.
	Actor    account.User
	Accounts *account.Database
	Metadata *metadata.Store
}

// sighting is a file as the actor saw it.
type sighting struct {
	path, target string
	info         fs.FileInfo
}

func sight(path string) (sighting, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, unix.ENOTDIR) { // nothing is below a file
		err = unix.ENOENT
	}
	s := sighting{path: path, info: info}
	if err != nil || info.Mode().Type() != fs.ModeSymlink {
		return s, err
	}
	if end, err := os.Stat(path); err == nil {
		s.info = end
		if s.target, err = filepath.EvalSymlinks(path); err == nil {
			return s, nil
		}
	}
	s.target, err = os.Readlink(path)
	return s, err
}

// describer returns a function that knows the names which users and groups have now.
func (a Agency) describer() func(sighting) wire.Details {
	users, groups := a.Accounts.Names()
	return func(s sighting) wire.Details {
		stat := s.info.Sys().(*syscall.Stat_t)
		return wire.Details{
			Entry: entry(s.path, s.info), Owner: users.Of(stat.Uid), Group: groups.Of(stat.Gid),
			Target: s.target, Metadata: a.Metadata.Of(s.info),
		}
	}
}

// Stat describes a file.
func (a Agency) Stat(path string) (wire.Details, error) {
	var s sighting
	if err := a.Actor.Do(func() (err error) { s, err = sight(path); return err }); err != nil {
		return wire.Details{}, err
	}
	return a.describer()(s), nil
}

func requireDir(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, unix.ENOTDIR): // nothing is below a file
		return unix.ENOENT
	case err == nil && !info.IsDir():
		return unix.ENOTDIR
	}
	return err
}

// List calls emit with what is in a directory, to a depth and in lexical order. Below the top,
// it follows no links and passes over directories that it cannot read.
func (a Agency) List(path string, depth int, emit func(wire.Details) error) error {
	describe := a.describer()
	var walk func(dir string, level int) error
	walk = func(dir string, level int) error {
		var children []sighting
		err := a.Actor.Do(func() (err error) { children, err = sightChildren(dir); return err })
		if err != nil && level == 1 {
			return err
		}
		for _, child := range children {
			err := emit(describe(child))
			if err == nil && level < depth && child.info.IsDir() && child.target == "" {
				err = walk(child.path, level+1)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := a.Actor.Do(func() error { return requireDir(path) }); err != nil {
		return err
	}
	return walk(path, 1)
}

func sightChildren(dir string) (children []sighting, _ error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if s, err := sight(filepath.Join(dir, e.Name())); err == nil && !isTemp(e.Name()) {
			children = append(children, s)
		}
	}
	return children, err
}

// MakeDir makes a directory and its parents. It fails with EEXIST if the directory is there.
func (a Agency) MakeDir(path string) error {
	return a.Actor.Do(func() error {
		made, err := a.makeDirs(path)
		if err == nil && !made {
			return unix.EEXIST
		}
		syncDir(parentOf(path))
		return err
	})
}

func (a Agency) makeDirs(path string) (made bool, _ error) {
	err := unix.Mkdir(path, 0o755)
	if errors.Is(err, unix.ENOENT) && path != "/" {
		if _, err := a.makeDirs(parentOf(path)); err != nil {
			return false, err
		}
		err = unix.Mkdir(path, 0o755)
	}
	if err == nil {
		return true, owned(os.Lchown(strings.TrimRight(path, "/"), int(a.Owner.UID), int(a.Owner.GID)))
	}
	switch info, unseen := os.Stat(path); {
	case unseen == nil && info.IsDir():
		return false, nil
	case errors.Is(unseen, unix.EACCES):
		return false, unseen
	case errors.Is(err, unix.EEXIST):
		return false, failAt(path, unix.ENOTDIR, "%s is there, and is not a directory", filepath.Clean(path))
	}
	return false, err
}

// owned takes the result of a change of owner, which a filesystem without owners refuses.
func owned(err error) error {
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}

// Move is Rename, after making the parents of dest.
func (a Agency) Move(ctx context.Context, source, dest string) error {
	return a.Actor.Do(func() error {
		if _, err := sight(source); err != nil {
			return err
		}
		// Rename would refuse too, but only after the parents had been made.
		if info, err := os.Lstat(source); err == nil {
			if err := refuseNesting(source, info, dest); err != nil {
				return err
			}
		}
		if _, err := a.makeDirs(parentOf(dest)); err != nil {
			return errno.At(dest, err)
		}
		return Rename(ctx, source, dest)
	})
}

// Remove removes a file or a tree, if there is one.
func (a Agency) Remove(ctx context.Context, path string) error {
	err := a.Actor.Do(func() error {
		return Delete(path, wire.Delete{Path: wire.Path{Path: path}, Recursive: true}, func(string) error { return ctx.Err() })
	})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// Write replaces a file and its metadata with all of r, or leaves both as they were. It makes
// the parents, follows links, and keeps the permission bits of a file that is there.
func (a Agency) Write(path string, values map[string]string, r io.Reader) (wire.Entry, error) {
	var (
		target, temp string
		info         fs.FileInfo
	)
	err := a.Actor.Do(func() (err error) {
		target, temp, info, err = a.stage(path, r)
		return err
	})
	if err == nil {
		err = a.Metadata.Add(values, info.Size(), func(stamp metadata.Stamp) error {
			return a.Actor.Do(func() error { return commit(temp, target, stamp) })
		})
	}
	if err == nil {
		return entry(path, info), nil
	}
	if temp != "" {
		_ = a.Actor.Do(func() error { return os.Remove(temp) }) // the first failure is the one to tell
	}
	return wire.Entry{}, err
}

func commit(temp, target string, stamp metadata.Stamp) error {
	if err := stamp.Apply(temp); err != nil {
		return err
	}
	if err := unix.Rename(temp, target); err != nil {
		return err
	}
	syncDir(parentOf(target))
	return nil
}

// stage writes r beside the file that path leads to. It may leave temp behind after a failure too.
func (a Agency) stage(path string, r io.Reader) (target, temp string, _ fs.FileInfo, _ error) {
	target, old, err := follow(path)
	if err != nil {
		return "", "", nil, err
	}
	mode := uint32(0o644)
	if old == nil {
		_, err = a.makeDirs(parentOf(target))
	} else {
		mode, err = uint32(old.Mode().Perm()), requireRegular(path, old)
	}
	if err != nil {
		return "", "", nil, err
	}
	temp = tempBeside(target, old != nil)
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", "", nil, err
	}
	var info fs.FileInfo
	if err = owned(f.Chown(int(a.Owner.UID), int(a.Owner.GID))); err == nil {
		info, err = fill(f, r, nil, &mode)
	}
	return target, temp, info, cmp.Or(err, f.Close())
}
