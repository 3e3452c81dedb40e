package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ownRunDir is the agent's part of /run.
const ownRunDir = "/run/roost"

// KeepRunDirs gives the root the directories that commands have made in /run, which
// is a mount. Each boot of the image makes them there again.
func (r Root) KeepRunDirs() error {
	return filepath.WalkDir("/run", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if name == ownRunDir {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		at := r.path(name)
		if err := os.Mkdir(at, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return failure("keep", name, err)
		} else if !r.isDir(name) {
			return fs.SkipDir // the image has a file or a link there
		}
		owner := info.Sys().(*syscall.Stat_t)
		return failure("keep", name, errors.Join(os.Chown(at, int(owner.Uid), int(owner.Gid)), os.Chmod(at, info.Mode())))
	})
}
