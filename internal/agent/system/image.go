package system

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

// maxRunDirs bounds what an image can add to a boot.
const maxRunDirs = 256

// localeEnv keeps programs from complaining of a locale that the image lacks.
func localeEnv(root string) []string {
	for _, name := range []string{"usr/lib/locale/locale-archive", "usr/lib/locale/en_US.utf8"} {
		if exists(filepath.Join(root, name)) {
			return nil
		}
	}
	return []string{"LANG=C.UTF-8"}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// makeWorkDir makes the image's working directory for its user, if it is missing.
func makeWorkDir(image wire.Image) error {
	dir := filepath.Join("/", image.WorkDir)
	if image.WorkDir == "" || exists(dir) {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil || image.User == "" {
		return err
	}
	user, err := account.NewDatabase("/etc", "").Lookup(image.User)
	if err != nil {
		return err
	}
	return os.Chown(dir, int(user.UID), int(user.GID))
}

// keepingDirs calls cover, which mounts something on dir, and makes there the
// directories that it hides. Images count on those such as /run/postgresql.
func keepingDirs(dir string, cover func() error) error {
	type hidden struct {
		path string
		info fs.FileInfo
	}
	var dirs []hidden
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // it may be missing
		if err != nil || !entry.IsDir() || path == dir {
			return err
		}
		info, err := entry.Info()
		if err != nil || len(dirs) == maxRunDirs {
			return fs.SkipAll
		}
		dirs = append(dirs, hidden{path, info})
		return nil
	})
	err := cover()
	for _, d := range dirs {
		if os.Mkdir(d.path, 0o700) == nil { // or cover has made it
			owner := d.info.Sys().(*syscall.Stat_t)
			err = errors.Join(err, os.Chown(d.path, int(owner.Uid), int(owner.Gid)), os.Chmod(d.path, d.info.Mode()))
		}
	}
	return err
}
