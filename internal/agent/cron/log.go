package cron

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
)

const (
	logPath = "/.sprite/logs/cron.log"
	// maxLogBytes is the size at which the log replaces the one before it.
	maxLogBytes = 1 << 20
	maxBatch    = 64 << 10
)

// logFile is opened for each write, so users may delete or move it.
type logFile struct {
	path   string
	reader func() account.User
	mu     sync.Mutex
}

func (s *Scheduler) logf(now time.Time, format string, args ...any) {
	s.log.write(appendLine(nil, now, fmt.Sprintf(format, args...)))
}

func appendLine(to []byte, now time.Time, text string) []byte {
	return fmt.Appendf(now.UTC().AppendFormat(to, "2006-01-02T15:04:05.000Z"), " %s\n", text)
}

// write drops what it cannot write: a full disk must not stop the job that would
// clear it.
func (l *logFile) write(lines []byte) {
	if len(lines) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	info, err := os.Lstat(l.path)
	fresh := err != nil || info.Size()+int64(len(lines)) > maxLogBytes
	if fresh {
		_ = os.MkdirAll(filepath.Dir(l.path), 0o755)
		_ = os.Rename(l.path, l.path+".1")
	}
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o640)
	if err != nil {
		return
	}
	defer f.Close()
	if fresh {
		_ = f.Chown(0, int(l.reader().GID))
	}
	_, _ = f.Write(lines)
}
