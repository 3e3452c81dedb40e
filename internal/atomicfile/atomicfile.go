// Package atomicfile makes files appear whole and durably, or not at all.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// File is a temporary file beside its destination.
type File struct {
	*os.File
	dest string
	// name, if set, gives the file its temporary name, which it lacks so far.
	name func() error
}

// Create starts a file that Commit will put at path. Defer Discard.
func Create(path string, mode fs.FileMode) (*File, error) {
	tmp, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return nil, err
	}
	f := &File{File: tmp, dest: path}
	if err := tmp.Chmod(mode); err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

// Commit syncs the file, renames it and syncs the directory.
func (f *File) Commit() error {
	err := f.Sync()
	if err == nil && f.name != nil {
		err = f.name()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.dest); err != nil {
		return err
	}
	if runtime.GOOS == "windows" {
		return nil // which cannot sync a directory
	}
	return Sync(filepath.Dir(f.dest))
}

// Discard removes the file, unless it was committed.
func (f *File) Discard() {
	f.Close()
	os.Remove(f.Name())
}

// Write replaces the file at path with data.
func Write(path string, data []byte, mode fs.FileMode) error {
	f, err := Create(path, mode)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Commit()
}

// Sync makes a file's contents, or a directory's entries, durable.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// SyncTree makes dir durable, with all that is in it and its own entry.
func SyncTree(dir string) error {
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return Sync(path)
	})
	if err != nil {
		return err
	}
	return Sync(filepath.Dir(dir))
}
