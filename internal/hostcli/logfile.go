package hostcli

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// maxLogBytes is the size at which server.log becomes server.log.1.
	maxLogBytes = 10 << 20
	// maxLogValue bounds a message or a value, and leaves room for a stack trace.
	maxLogValue = 16 << 10
)

// serverLog returns a log in which each record is one line of printable text. It
// goes to stderr, and is kept short if that is the file at path.
func serverLog(stderr *os.File, path string) *slog.Logger {
	return slog.New(slog.NewTextHandler(logFile{stderr, path, maxLogBytes}, &slog.HandlerOptions{ReplaceAttr: shorten}))
}

func shorten(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		if text := a.Value.String(); len(text) > maxLogValue {
			a.Value = slog.StringValue(strings.ToValidUTF8(text[:maxLogValue], "") + "…")
		}
	}
	return a
}

// logFile needs no lock, since a handler writes one record at a time.
type logFile struct {
	file  *os.File
	path  string
	limit int64
}

func (l logFile) Write(record []byte) (int, error) {
	if open, err := l.file.Stat(); err == nil && open.Size() >= l.limit {
		if named, err := os.Stat(l.path); err == nil && os.SameFile(open, named) && l.rotate() != nil {
			_ = l.file.Truncate(0) // a full disk, say, which the log must not keep full
		}
	}
	return l.file.Write(record)
}

// rotate puts a new file behind the same descriptors, where a panic is written too.
func (l logFile) rotate() error {
	old, _ := l.file.Stat()
	stdout, _ := os.Stdout.Stat()
	fresh, err := os.OpenFile(l.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer fresh.Close()
	if err := os.Rename(l.path, l.path+".1"); err != nil {
		return err
	}
	err = errors.Join(os.Rename(fresh.Name(), l.path), unix.Dup2(int(fresh.Fd()), int(l.file.Fd())))
	if os.SameFile(old, stdout) {
		err = errors.Join(err, unix.Dup2(int(fresh.Fd()), syscall.Stdout))
	}
	return err
}

// retireLog keeps a starting server from moving its log while it is being read.
func retireLog(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() >= maxLogBytes-1<<20 {
		return os.Rename(path, path+".1")
	}
	return nil
}
