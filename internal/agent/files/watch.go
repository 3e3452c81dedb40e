package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// MaxWatchedDirs is how many directories this kernel can safely watch. Linux
// enforces a limit of its own. gVisor has none, though each watched directory
// holds two descriptors on the host, and a sandbox that runs out of those hangs.
func MaxWatchedDirs() int64 {
	if _, err := os.Stat("/proc/sys/fs/inotify/max_user_watches"); err != nil {
		return 2048
	}
	return 65536
}

// Watches bounds all the watches of a machine together.
type Watches struct {
	watchers, dirs *semaphore.Weighted
	queued         *semaphore.Weighted // bytes
}

// NewWatches allows so many watchers, over so many directories in all.
func NewWatches(watchers, dirs int64) *Watches {
	return &Watches{semaphore.NewWeighted(watchers), semaphore.NewWeighted(dirs), semaphore.NewWeighted(sharedQueueBytes)}
}

// Watcher follows files and directories.
type Watcher struct {
	limits    *Watches
	recursive bool
	kernel    *inotify
	dirs      map[int]*watched
	emit      func(wire.FileEvent) // nil until Run
	full      bool                 // the latest directory found no room
	placing   uint32               // the cookie of the latest rename of a temporary file
	replacing bool                 // that rename is over an older file
	inPlace   bool                 // such a rename is reported as a write alone
}

// watched is a directory, and what is wanted of it.
type watched struct {
	// path is empty if only files are wanted. A file is followed through its
	// directory, since most programs save one by replacing it.
	path  string
	named bool              // by the caller, so no watch on its parent speaks for it
	files map[string]string // the caller's paths, by name
}

// Watch starts to gather changes to paths, which must exist. It follows links
// among them, and none below.
func (l *Watches) Watch(paths []string, recursive bool) (*Watcher, error) {
	if !l.watchers.TryAcquire(1) {
		return nil, errno.New(unix.EAGAIN, "the machine has as many file watches as it may; close one")
	}
	kernel, err := newInotify()
	if err != nil {
		l.watchers.Release(1)
		return nil, errno.New(unix.EAGAIN, "the machine cannot make another inotify instance: %v", err)
	}
	w := &Watcher{limits: l, recursive: recursive, kernel: kernel, dirs: map[int]*watched{}}
	for _, path := range paths {
		if err := w.addNamed(path); err != nil {
			w.Close()
			return nil, errno.At(path, err)
		}
	}
	return w, nil
}

// Close gives back what the watcher holds, once Run has returned.
func (w *Watcher) Close() {
	w.kernel.file.Close()
	w.limits.dirs.Release(int64(len(w.dirs)))
	w.limits.watchers.Release(1)
}

func (w *Watcher) addNamed(path string) error {
	target, info, err := follow(path)
	switch {
	case err != nil:
		return err
	case info == nil:
		return unix.ENOENT
	case info.IsDir():
		dir, err := w.add(path, 0)
		if err != nil {
			return err
		}
		dir.path, dir.named = path, true
		return w.addBelow(path)
	}
	parent, name := filepath.Split(target)
	dir, err := w.add(parent, 0)
	if err != nil {
		return err
	}
	if dir.files == nil {
		dir.files = map[string]string{}
	}
	dir.files[name] = path
	return nil
}

var errNoRoom = errors.New("no room for another watch")

func (w *Watcher) add(path string, flags uint32) (*watched, error) {
	id, err := w.kernel.add(path, flags)
	if err == nil && w.dirs[id] == nil {
		if w.limits.dirs.TryAcquire(1) {
			w.dirs[id], w.full = &watched{}, false
		} else {
			w.kernel.remove(id)
			err = unix.ENOSPC
		}
	}
	if errors.Is(err, unix.ENOSPC) { // the kernel's limit, or ours
		return nil, errors.Join(errNoRoom, failAt(path, unix.E2BIG, "too many directories are watched to take in %s; watch a smaller tree", path))
	}
	return w.dirs[id], err
}

// addBelow takes in a tree. Once the watcher runs, all that it finds is news: it
// may have been made before its directory was watched.
func (w *Watcher) addBelow(path string) error {
	if !w.recursive {
		return nil
	}
	children, _ := os.ReadDir(path)
	for _, child := range children {
		below := filepath.Join(path, child.Name())
		if isTemp(child.Name()) {
			continue
		}
		if w.emit != nil {
			w.report(wire.FileCreated, below, child.IsDir())
		}
		if child.IsDir() {
			if err := w.addTree(below); err != nil {
				return err
			}
		}
	}
	return nil
}

// addTree passes over a directory that has gone or that the user cannot read.
func (w *Watcher) addTree(path string) error {
	dir, err := w.add(path, unix.IN_DONT_FOLLOW)
	if errors.Is(err, errNoRoom) {
		return err
	} else if err != nil {
		return nil
	}
	dir.path = path
	return w.addBelow(path)
}

func (w *Watcher) drop(id int) {
	w.kernel.remove(id)
	delete(w.dirs, id)
	w.limits.dirs.Release(1)
}

func (w *Watcher) dropTree(path string) {
	for id, dir := range w.dirs {
		if dir.path == path || strings.HasPrefix(dir.path, path+"/") {
			w.drop(id)
		}
	}
}

// Run reports changes until ctx ends or all that was watched has gone. emit must
// not block: gVisor's queue of events has no bound.
func (w *Watcher) Run(ctx context.Context, emit func(wire.FileEvent)) error {
	w.emit = emit
	defer context.AfterFunc(ctx, func() { _ = w.kernel.file.SetReadDeadline(time.Unix(1, 0)) })()
	for len(w.dirs) > 0 {
		notices, err := w.kernel.read()
		if err != nil {
			return err
		}
		for _, n := range notices {
			w.handle(n)
		}
	}
	return errno.New(unix.ENOENT, "every watched directory has been removed or renamed")
}

// Overflow stands for events that came faster than they could be passed on.
var Overflow = wire.FileEvent{Kind: wire.FileMissed, Message: "files changed faster than the changes were read, and some are not reported; list the files again"}

func (w *Watcher) handle(n notice) {
	switch dir := w.dirs[n.watch]; {
	case n.is(unix.IN_Q_OVERFLOW):
		w.emit(Overflow)
	case dir == nil:
	case n.is(unix.IN_IGNORED):
		w.drop(n.watch)
	case n.name == "":
		w.handleSelf(n, dir)
	case isTemp(n.name):
		if n.is(unix.IN_MOVED_FROM) {
			w.placing, w.replacing = n.cookie, strings.HasPrefix(n.name, tempPrefix+replacingMark)
		}
	default:
		if path := dir.files[n.name]; path != "" && path != filepath.Join(dir.path, n.name) {
			w.reportNotice(n, path)
		}
		if dir.path != "" {
			w.handleChild(n, filepath.Join(dir.path, n.name))
		}
	}
}

func (w *Watcher) handleSelf(n notice, dir *watched) {
	if dir.named {
		n.mask |= unix.IN_ISDIR
		w.reportNotice(n, dir.path)
	}
	switch {
	case !n.is(unix.IN_MOVE_SELF):
	case dir.named:
		w.dropTree(dir.path)
	case dir.path == "":
		for _, path := range dir.files {
			w.report(wire.FileRenamed, path, false)
		}
		w.drop(n.watch)
	}
}

func (w *Watcher) handleChild(n notice, path string) {
	w.reportNotice(n, path)
	switch {
	case !w.recursive || !n.is(unix.IN_ISDIR):
	case n.is(unix.IN_MOVED_FROM):
		w.dropTree(path)
	case n.is(unix.IN_CREATE | unix.IN_MOVED_TO):
		if err := w.addTree(path); err != nil && !w.full {
			w.full = true
			w.emit(wire.FileEvent{Kind: wire.FileMissed, Path: path, Message: errno.Wire(err).Message})
		}
	}
}

func (w *Watcher) reportNotice(n notice, path string) {
	isDir, placed := n.is(unix.IN_ISDIR), n.is(unix.IN_MOVED_TO) && n.cookie == w.placing
	replaced := placed && w.replacing && w.inPlace
	for _, kind := range []struct {
		name  string
		holds bool
	}{
		{wire.FileCreated, n.is(unix.IN_CREATE|unix.IN_MOVED_TO) && !replaced},
		// The API writes a file by renaming a temporary one, whose own events are hidden.
		{wire.FileWritten, !isDir && (n.is(unix.IN_MODIFY) || placed)},
		{wire.FileChmod, n.is(unix.IN_ATTRIB)},
		{wire.FileRenamed, n.is(unix.IN_MOVED_FROM | unix.IN_MOVE_SELF)},
		{wire.FileRemoved, n.is(unix.IN_DELETE | unix.IN_DELETE_SELF)},
	} {
		if kind.holds {
			w.report(kind.name, path, isDir)
		}
	}
}

func (w *Watcher) report(kind, path string, isDir bool) {
	event := wire.FileEvent{Kind: kind, Path: path, IsDir: isDir}
	if !isDir && kind != wire.FileRemoved && kind != wire.FileRenamed {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			event.Size = info.Size()
		}
	}
	w.emit(event)
}
