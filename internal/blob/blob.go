// Package blob keeps files by the digest of their contents.
//
// A stored file is never replaced. Snapshots rely on that: gVisor reopens mapped
// files by path without checking them.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/roostvm/roost/internal/atomicfile"
)

// Digest is the SHA-256 of a file, in hexadecimal.
type Digest string

// Store is a directory of blobs, and of names that point at them.
type Store struct {
	dir string
}

// Open returns the store in dir. It touches nothing.
func Open(dir string) *Store { return &Store{dir: dir} }

// Path is where the blob is, if it is stored.
func (s *Store) Path(d Digest) string { return filepath.Join(s.dir, "sha256", string(d)) }

func (s *Store) namePath(name string) string { return filepath.Join(s.dir, "names", name) }

// Add stores a copy of the file at path.
func (s *Store) Add(path string) (Digest, error) {
	src, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer src.Close()
	digest, err := sum(src)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(s.Path(digest)); err == nil {
		return digest, nil
	}
	if _, err := src.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(s.Path(digest)), 0o700); err != nil {
		return "", err
	}
	dst, err := atomicfile.Create(s.Path(digest), 0o555)
	if err != nil {
		return "", err
	}
	defer dst.Discard()
	if _, err := io.Copy(dst.File, src); err != nil {
		return "", err
	}
	return digest, dst.Commit()
}

func sum(r io.Reader) (Digest, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return Digest(hex.EncodeToString(hash.Sum(nil))), err
}

// WorkDir is for making files that Move takes.
func (s *Store) WorkDir() string { return filepath.Join(s.dir, "work") }

// Sealed is a file that is ready to become a blob.
type Sealed struct {
	Digest Digest
	path   string
}

// Seal does the slow part of moving a file from WorkDir into the store.
func Seal(path string) (Sealed, error) {
	f, err := os.Open(path)
	if err != nil {
		return Sealed{}, err
	}
	defer f.Close()
	digest, err := sum(f)
	return Sealed{digest, path}, errors.Join(err, f.Chmod(0o555), f.Sync())
}

// Move stores a sealed file, unless the store has its contents already.
func (s *Store) Move(f Sealed) error {
	if err := os.MkdirAll(s.Path(""), 0o700); err != nil {
		return err
	}
	if err := os.Link(f.path, s.Path(f.Digest)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(atomicfile.Sync(s.Path("")), os.Remove(f.path))
}

// Name points name at a stored blob, in place of what it pointed at before.
func (s *Store) Name(name string, d Digest) error {
	if current, err := s.Lookup(name); err != nil || current == d {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(s.namePath(name)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(s.namePath(name), []byte(d+"\n"), 0o600)
}

// Lookup returns the blob that name points at, or "" if there is none.
func (s *Store) Lookup(name string) (Digest, error) {
	text, err := os.ReadFile(s.namePath(name))
	digest := Digest(strings.TrimSpace(string(text)))
	if err == nil {
		_, err = os.Stat(s.Path(digest))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return digest, err
}
