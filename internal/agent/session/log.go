package session

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxLogBytes bounds each of a command's two files.
	maxLogBytes = 256 << 20
	// Files of ended commands are deleted, oldest first, beyond these bounds.
	maxOldLogs     = 2 * maxEnded
	maxOldLogBytes = 512 << 20
	// A log leaves diskReserve to the command, and looks after each diskCheckEvery bytes.
	diskReserve    = 64 << 20
	diskCheckEvery = 8 << 20
	// On a small or a full disk, each file has at most an eighth of what is free, and those
	// of ended commands have a third, which spares the last command's.
	logShare, oldLogsShare = 8, 3
)

// logShelf is the directory of the commands' logs.
type logShelf struct {
	root string
	// statfs is unix.Statfs, if nil.
	statfs func(string, *unix.Statfs_t) error

	mu    sync.Mutex
	inUse []string // the files of running commands
}

// commandLog copies a command's output to a file for each stream. A file holds a start
// of its stream, with no gap: it takes no more after a failure. Nil keeps nothing.
type commandLog struct {
	shelf *logShelf
	owner account.User

	mu             sync.Mutex
	stdout, stderr logFile
	begun          bool
}

// logFile is opened for each write, so users may delete it.
type logFile struct {
	shelf *logShelf
	path  string
	early []byte // from before the file was made
	size  int64
	ended bool
}

func (s *logShelf) logFor(info wire.SessionInfo, owner account.User) *commandLog {
	if !info.Logged {
		return nil
	}
	return &commandLog{
		shelf: s, owner: owner,
		stdout: logFile{shelf: s, path: s.root + wire.CommandLog(info, wire.KindStdout)},
		stderr: logFile{shelf: s, path: s.root + wire.CommandLog(info, wire.KindStderr)},
	}
}

func (l *commandLog) write(kind wire.Kind, p []byte) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	f := &l.stdout
	if kind == wire.KindStderr {
		f = &l.stderr
	}
	if l.begun {
		f.append(p)
		return
	}
	f.early = append(f.early, p...)
	if l.begun = len(l.stdout.early)+len(l.stderr.early) > wire.CommandLogAfter; l.begun {
		l.shelf.admit(l.stdout.path, l.stderr.path)
		l.stdout.create(l.owner)
		l.stderr.create(l.owner)
	}
}

func (l *commandLog) close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stdout.early, l.stderr.early = nil, nil
	if l.begun {
		l.shelf.release(l.stdout.path, l.stderr.path)
	}
}

// create leaves a failure to show in the file, which is then missing or short.
func (f *logFile) create(owner account.User) {
	early := f.early
	f.early, f.ended = nil, true
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	f.ended = file.Chown(int(owner.UID), int(owner.GID)) != nil
	f.append(early)
}

func (f *logFile) append(p []byte) {
	if f.ended || len(p) == 0 {
		return
	}
	p = p[:min(int64(len(p)), maxLogBytes-f.size)]
	f.ended = true
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() != f.size {
		return // its user has changed it
	}
	end := f.size + int64(len(p))
	if (f.size == 0 || end/diskCheckEvery != f.size/diskCheckEvery) && f.shelf.free() < max(diskReserve, end*logShare) {
		return
	}
	_, err = file.Write(p)
	f.size, f.ended = end, err != nil || end == maxLogBytes
}

// free returns the bytes that are left on the disk.
func (s *logShelf) free() int64 {
	statfs := s.statfs
	if statfs == nil {
		statfs = unix.Statfs
	}
	var disk unix.Statfs_t
	if statfs(s.root+wire.CommandLogDir, &disk) != nil {
		return math.MaxInt64 // a write will tell
	}
	return int64(disk.Bavail) * disk.Bsize
}

// admit makes room for new files, and spares them until release.
func (s *logShelf) admit(paths ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inUse = append(s.inUse, paths...)
	dir := s.root + wire.CommandLogDir
	_ = os.MkdirAll(dir, 0o755) // or the files cannot be made
	entries, _ := os.ReadDir(dir)
	room := min(maxOldLogBytes, s.free()/oldLogsShare)
	var count, bytes int64
	for _, entry := range slices.Backward(entries) { // their names start with the time
		path := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		if err != nil || slices.Contains(s.inUse, path) || !strings.HasSuffix(path, ".stdout") && !strings.HasSuffix(path, ".stderr") {
			continue
		}
		if count, bytes = count+1, bytes+info.Size(); count > maxOldLogs || bytes > room {
			_ = os.Remove(path) // the next command tries again
		}
	}
}

func (s *logShelf) release(paths ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inUse = slices.DeleteFunc(s.inUse, func(path string) bool { return slices.Contains(paths, path) })
}
