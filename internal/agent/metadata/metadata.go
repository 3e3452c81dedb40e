// Package metadata keeps keys and values for files, without extended attributes.
//
// Under gVisor a file has no attributes and no birth time, and its inode number changes at
// every load. What stays with it, through a rename too, is its times. So a file with metadata
// is stamped: its access time is set to a number that no clock gives, and that number names
// a record in a directory of the same disk. Disks are mounted with noatime, so the stamp
// outlasts reads and writes. Where a read does move the access time, as in /dev/shm, the
// modification time leads to the same record until the file is changed.
package metadata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
)

const (
	recordDir = "/var/lib/roost/file-metadata"
	// age is how many nanoseconds a stamp's access time lies before its id, about 32 years.
	// No file is given such a time by chance.
	age = 1e18
	// maxRecords bounds the index in the agent's memory.
	maxRecords     = 250_000
	maxRecordBytes = 64 << 10
)

// An id is the modification time that a file was stamped with, in Unix nanoseconds.
type id int64

type record struct {
	// Size tells the file from one that has its modification time by chance.
	Size   int64             `json:"size"`
	Values map[string]string `json:"values"`
}

// Config is what a Store needs.
type Config struct {
	// Root is put before every path. In a guest it is empty.
	Root string
	// Sandboxed says that the kernel is gVisor.
	Sandboxed bool
}

// Store holds the metadata of a guest's files. It is safe for concurrent use.
type Store struct {
	config    Config
	dir       string
	keepTimes func()
	closed    context.Context
	close     context.CancelFunc
	sweeper   sync.WaitGroup

	mu       sync.Mutex
	volumes  []string
	ids      map[id]bool // nil until it is needed
	placing  map[id]bool // those whose files a sweep might not find yet
	sweepAt  int         // the number of records that starts a sweep
	sweeping bool
}

// NewStore returns a store that has not yet looked at the disk.
func NewStore(config Config) *Store {
	s := &Store{config: config, dir: config.Root + recordDir, placing: map[id]bool{}, sweepAt: minGarbage}
	s.keepTimes = sync.OnceFunc(s.remount)
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

// Boot takes the paths of the writable volumes. It must come before any command has read a file.
func (s *Store) Boot(volumes []string) {
	s.mu.Lock()
	s.volumes = volumes
	s.mu.Unlock()
	if s.config.Sandboxed && unix.Access(s.dir, unix.F_OK) == nil {
		s.keepTimes()
	}
}

// remount stops gVisor from moving access times in its cache, which hides those on the disk.
func (s *Store) remount() {
	if !s.config.Sandboxed {
		return
	}
	s.mu.Lock()
	mounts := append([]string{"/"}, s.volumes...)
	s.mu.Unlock()
	for _, path := range mounts {
		const kept = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC // statfs has the same bits
		var stat unix.Statfs_t
		err := unix.Statfs(path, &stat)
		if err == nil {
			err = unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_NOATIME|uintptr(stat.Flags)&kept, "")
		}
		if err != nil {
			log.Printf("keep access times in %s: %v", path, err)
		}
	}
}

// Close ends a sweep, and waits for it.
func (s *Store) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.sweeper.Wait()
}

func (s *Store) path(i id) string { return filepath.Join(s.dir, strconv.FormatInt(int64(i), 10)) }

func (s *Store) loadLocked() {
	if s.ids != nil {
		return
	}
	s.ids = map[id]bool{}
	dir, err := os.OpenFile(s.dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxRecords) // io.EOF if there are none
	for _, name := range names {
		if n, err := strconv.ParseInt(name, 10, 64); err == nil {
			s.ids[id(n)] = true
		}
	}
}

// Stamp is the times that tie a file to its record. The zero value does nothing.
type Stamp struct{ id id }

// Apply stamps a file, whose data must have been written and synced.
func (s Stamp) Apply(path string) error {
	if s.id == 0 {
		return nil
	}
	times := []unix.Timespec{unix.NsecToTimespec(int64(s.id - age)), unix.NsecToTimespec(int64(s.id))}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, unix.AT_SYMLINK_NOFOLLOW)
}

// Add durably records the values of a file of this size, and has place stamp the file and
// put it where it belongs. If that fails, the record goes too. It needs root's rights.
func (s *Store) Add(values map[string]string, size int64, place func(Stamp) error) error {
	if len(values) == 0 {
		return place(Stamp{})
	}
	data, err := json.Marshal(record{size, values})
	if err != nil || len(data) > maxRecordBytes {
		return errno.New(unix.EINVAL, "the metadata is too long; keep it in a file")
	}
	s.keepTimes()
	i, err := s.reserve()
	if err != nil {
		return err
	}
	defer s.settle(i)
	if err = s.write(i, data); err == nil {
		err = place(Stamp{i})
	}
	if err != nil {
		s.forget(i)
	}
	return err
}

func (s *Store) settle(i id) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.placing, i)
}

func (s *Store) reserve() (id, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loadLocked()
	if len(s.ids) >= s.sweepAt && !s.sweeping && s.closed.Err() == nil {
		s.startSweepLocked()
	}
	if len(s.ids) >= maxRecords {
		return 0, errno.New(unix.ENOSPC, "the machine keeps metadata for at most %d files; delete some and try again later, or write without metadata", maxRecords)
	}
	i := id(time.Now().UnixNano())
	for s.ids[i] {
		i++
	}
	s.ids[i], s.placing[i] = true, true
	return i, nil
}

func (s *Store) write(i id, data []byte) error {
	create := func() (*os.File, error) { return os.OpenFile(s.path(i), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) }
	f, err := create()
	if errors.Is(err, fs.ErrNotExist) {
		if err = cmp.Or(os.MkdirAll(filepath.Dir(s.dir), 0o755), os.MkdirAll(s.dir, 0o700)); err == nil {
			f, err = create()
		}
	}
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Sync(), f.Close())
}

func (s *Store) forget(i id) {
	if err := os.Remove(s.path(i)); err == nil || errors.Is(err, fs.ErrNotExist) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.ids, i)
	}
}

// idsOf returns the ids that a file's times stand for.
func idsOf(info fs.FileInfo) (accessed, modified id) {
	stat := info.Sys().(*syscall.Stat_t)
	return id(stat.Atim.Nano()) + age, id(stat.Mtim.Nano())
}

// Of returns a file's metadata, if it has any. It needs root's rights.
func (s *Store) Of(info fs.FileInfo) map[string]string {
	if !info.Mode().IsRegular() {
		return nil
	}
	accessed, modified := idsOf(info)
	s.mu.Lock()
	s.loadLocked()
	stamped, unchanged := s.ids[accessed], s.ids[modified]
	s.mu.Unlock()
	if stamped {
		return s.read(accessed).Values
	}
	if unchanged {
		if r := s.read(modified); r.Size == info.Size() {
			return r.Values
		}
	}
	return nil
}

// read takes a record that is missing or damaged for an empty one.
func (s *Store) read(i id) (r record) {
	f, err := os.OpenFile(s.path(i), os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return record{}
	}
	defer f.Close()
	if json.NewDecoder(io.LimitReader(f, maxRecordBytes)).Decode(&r) != nil {
		return record{}
	}
	return r
}
