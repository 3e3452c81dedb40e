package blob

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Names returns every name that points at a stored blob.
func (s *Store) Names() (map[string]Digest, error) {
	entries, err := readDir(s.namePath(""))
	if err != nil {
		return nil, err
	}
	names := map[string]Digest{}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") {
			continue // being written
		}
		digest, err := s.Lookup(e.Name())
		if err != nil {
			return nil, err
		}
		if digest != "" {
			names[e.Name()] = digest
		}
	}
	return names, nil
}

// Collect removes the blobs that are neither named nor needed, and what
// interrupted writes have left. It keeps one for which needed fails. A name of the
// form NAME@RECIPE goes once NAME points at another blob. Nothing may be added to
// the store meanwhile.
//
// Files are only unlinked, so one that another store shares stays whole there.
func (s *Store) Collect(needed func(Digest) (bool, error)) error {
	names, err := s.Names()
	if err != nil {
		return err
	}
	named := map[Digest]bool{}
	err = removeFrom(s.namePath(""), func(name string) bool {
		part, _, _ := strings.Cut(name, "@")
		stale := names[name] == "" || names[part] != "" && names[part] != names[name]
		named[names[name]] = named[names[name]] || !stale
		return stale
	})
	if err != nil {
		return err
	}
	var doubt error
	err = removeFrom(s.Path(""), func(name string) bool {
		if named[Digest(name)] {
			return false
		}
		keep, err := needed(Digest(name))
		doubt = cmp.Or(doubt, err)
		return !keep && err == nil
	})
	return errors.Join(doubt, err)
}

func removeFrom(dir string, unwanted func(name string) bool) error {
	entries, err := readDir(dir)
	for _, e := range entries {
		if unwanted(e.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name())))
		}
	}
	return err
}

// readDir takes a missing directory for an empty one.
func readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// Unname removes a name, with those of its recipes. The blobs stay until Collect.
func (s *Store) Unname(name string) error {
	// The recipes go first: without the name, Collect would never take them for stale.
	if err := removeFrom(s.namePath(""), func(other string) bool { return strings.HasPrefix(other, name+"@") }); err != nil {
		return err
	}
	return removeFrom(s.namePath(""), func(other string) bool { return other == name })
}

// Sizes returns the size of each blob.
func (s *Store) Sizes() (map[Digest]int64, error) {
	entries, err := readDir(s.Path(""))
	sizes := map[Digest]int64{}
	for _, e := range entries {
		if info, err := os.Stat(s.Path(Digest(e.Name()))); err == nil { // it may have gone since
			sizes[Digest(e.Name())] = info.Size()
		}
	}
	return sizes, err
}
