package vm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// A precopy ends with a round that is small, or not much smaller than the last.
	smallRound = 1 << 20
	maxRounds  = 6
)

// mirror saves a process's RAM. From one snapshot to the next it keeps a file that
// equals the RAM in all but the pages that the tracker finds written.
//
// A page is protected before it is copied, so the file is wrong if that work is cut short.
// It is therefore given up after any failure, and no server takes over another's. The
// next snapshot then starts from the base, and pays no heed to what is protected.
type mirror struct {
	pid int
	// tracker is the process's userfaultfd, or 0 if it has none.
	tracker int
	// dir holds the base and the file.
	dir string

	mu   sync.Mutex
	file *os.File // nil if there is none
	// lent says that a snapshot has a link to the file, which may then never change.
	lent bool
	// closing counts former files. The last close of one frees its page cache, which is slow.
	closing sync.WaitGroup
}

func (m *mirror) path() string { return filepath.Join(m.dir, mirrorFile) }

// precopy brings the file close to the RAM, while the process goes on writing.
func (m *mirror) precopy(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.file == nil {
		return nil
	}
	return m.withRAMLocked(func(r *ram) error {
		if err := m.takeBackLocked(); err != nil {
			return err
		}
		last := 2 * r.size
		for range maxRounds {
			copied, err := r.copyTo(ctx, m.file, false, r.protectWritten)
			if err != nil || copied <= smallRound || copied > last*3/4 {
				return err
			}
			last = copied
		}
		return nil
	})
}

// save makes dest a file that equals the RAM. The process must not write meanwhile.
func (m *mirror) save(ctx context.Context, dest string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.withRAMLocked(func(r *ram) error {
		find, tracked := finder(r.protectWritten), true
		fresh := m.file == nil || m.takeBackLocked() != nil
		if fresh {
			if err := m.cloneLocked(r.base); err != nil {
				return err
			}
			// Not sooner, since the kernel maps tracked memory only a page at a time.
			if find, tracked = r.protectOwn, m.tracker != 0 && r.track(m.tracker) == nil; !tracked {
				find = r.own
			}
		}
		if _, err := r.copyTo(ctx, m.file, fresh, find); err != nil {
			return err
		}
		m.lent = true
		if err := os.Link(m.path(), dest); err != nil || tracked {
			return err
		}
		return m.discardLocked()
	})
}

func (m *mirror) withRAMLocked(f func(*ram) error) error {
	r, err := openRAM(m.pid, filepath.Join(m.dir, memoryFile))
	if err == nil {
		defer r.close()
		err = f(r)
	}
	if err != nil {
		return errors.Join(err, m.discardLocked())
	}
	return nil
}

// takeBackLocked replaces a lent file with a reflink of it.
func (m *mirror) takeBackLocked() error {
	if !m.lent {
		return nil
	}
	// This tells of any write that the disk has refused since the file was opened, even
	// if somebody else has been told before.
	const writeAndWait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	if err := unix.SyncFileRange(int(m.file.Fd()), 0, 0, writeAndWait); err != nil {
		return fmt.Errorf("write back the last snapshot: %w", err)
	}
	return m.cloneLocked(m.file)
}

// cloneLocked makes the file a new reflink of from.
func (m *mirror) cloneLocked(from *os.File) error {
	if err := m.unlink(); err != nil {
		return err
	}
	file, err := os.OpenFile(m.path(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer m.replaceLocked(file)
	if err := unix.IoctlFileClone(int(file.Fd()), int(from.Fd())); err != nil {
		return fmt.Errorf("reflink %s: %w", from.Name(), err)
	}
	return nil
}

func (m *mirror) replaceLocked(file *os.File) {
	if old := m.file; old != nil {
		m.closing.Go(func() { old.Close() })
	}
	m.file, m.lent = file, false
}

func (m *mirror) unlink() error {
	if err := os.Remove(m.path()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (m *mirror) discardLocked() error {
	defer m.replaceLocked(nil)
	return m.unlink()
}

// shed gives up the file, unless it is being written.
func (m *mirror) shed() bool {
	if !m.mu.TryLock() {
		return false
	}
	defer m.mu.Unlock()
	defer m.closing.Wait()
	return m.file != nil && m.discardLocked() == nil
}

// close gives up the file. It may be repeated.
func (m *mirror) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.closing.Wait()
	if m.file == nil {
		return nil
	}
	return m.discardLocked()
}
