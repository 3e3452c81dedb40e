package metadata

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// minGarbage is the fewest records that are added between two sweeps.
const minGarbage = 2048

// startSweepLocked deletes the records whose files have gone. Nothing tells of a file that
// a command deletes or moves, so that takes a walk of the disk.
func (s *Store) startSweepLocked() {
	unclaimed := maps.Clone(s.ids)
	maps.DeleteFunc(unclaimed, func(i id, _ bool) bool { return s.placing[i] })
	s.sweeping = true
	s.sweeper.Go(func() {
		const filesPerRecord = 16 // the cost of the walks is spread over the records added since
		// One walk misses a file that moves from ahead of it to behind it.
		s.walk(unclaimed)
		files := s.walk(unclaimed)
		for i := range unclaimed {
			if s.closed.Err() == nil {
				s.forget(i)
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sweeping = false
		s.sweepAt = min(len(s.ids)+max(len(s.ids), minGarbage, files/filesPerRecord), maxRecords)
	})
}

// walk takes the ids of all files out of unclaimed, and returns how many files it saw.
func (s *Store) walk(unclaimed map[id]bool) (files int) {
	_ = filepath.WalkDir(s.config.Root+"/", func(path string, entry fs.DirEntry, err error) error { // it never fails
		switch {
		case len(unclaimed) == 0 || s.closed.Err() != nil:
			return fs.SkipAll
		case err != nil:
		case entry.IsDir() && s.passesOver(path):
			return fs.SkipDir
		case entry.Type().IsRegular():
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				accessed, modified := idsOf(info)
				delete(unclaimed, accessed)
				delete(unclaimed, modified)
			}
			files++
		}
		if mayHideFiles(err) {
			clear(unclaimed)
		}
		return nil
	})
	return files
}

// mayHideFiles reports whether a failure is the machine's, and says nothing of the file.
func mayHideFiles(err error) bool {
	code, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.EIO}, code)
}

// passesOver reports whether a directory holds no files of the machine's own, or is
// across a network.
func (s *Store) passesOver(dir string) bool {
	if slices.Contains([]string{"/proc", "/sys", "/.roost", "/.sprite/checkpoints", recordDir}, strings.TrimPrefix(dir, s.config.Root)) {
		return true
	}
	var stat unix.Statfs_t
	foreign := []int64{unix.PROC_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}
	return unix.Statfs(dir, &stat) == nil && slices.Contains(foreign, stat.Type)
}
