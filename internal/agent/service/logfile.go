package service

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

const (
	timeLayout = "2006-01-02T15:04:05.000Z"
	// olderSuffix names the log as it was before its last rotation.
	olderSuffix = ".1"
)

// logFile is a service's log. It is opened for each write, so users may delete,
// move or truncate it. Calls must come one at a time.
type logFile struct {
	path  string
	limit int64

	size int64 // after the last write
	// lost counts the lines since then that could not be written, for cause.
	lost  int
	cause error
}

func (l *logFile) exists() bool {
	_, err := os.Stat(l.path)
	return err == nil
}

// append drops what the disk does not take, and says so once it takes more.
func (l *logFile) append(lines []wire.ServiceEvent) {
	var text []byte
	if l.lost > 0 {
		text = appendLine(text, note("%d lines were lost: %v", l.lost, l.cause))
	}
	for _, line := range lines {
		text = appendLine(text, line)
	}
	noted := l.lost > 0
	for len(text) > 0 {
		n, err := l.write(text)
		if err != nil {
			if l.lost, l.cause = l.lost+bytes.Count(text, []byte("\n")), cause(err); noted {
				l.lost--
			}
			return
		}
		if text = text[n:]; n > 0 {
			l.lost, noted = 0, false
		}
	}
}

func appendLine(text []byte, line wire.ServiceEvent) []byte {
	return fmt.Appendf(line.Time.UTC().AppendFormat(text, timeLayout), " [%s] %s", line.Type, line.Data)
}

// write writes the lines that fit in the file, or rotates it if none does.
func (l *logFile) write(text []byte) (int, error) {
	f, size, err := l.openToAppend()
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if room := max(0, l.limit-size); room < int64(len(text)) {
		text = text[:bytes.LastIndexByte(text[:room], '\n')+1]
	}
	if len(text) == 0 {
		return 0, os.Rename(l.path, l.path+olderSuffix)
	}
	n := len(text)
	if size > 0 && size != l.size && !endsLine(f, size) { // as after a crash
		text = append([]byte("\n"), text...)
	}
	if _, err := f.Write(text); err != nil {
		_ = f.Truncate(size) // or else the next write ends the broken line
		return 0, err
	}
	l.size = size + int64(len(text))
	return n, nil
}

func (l *logFile) openToAppend() (*os.File, int64, error) {
	const flags = os.O_RDWR | os.O_APPEND | os.O_CREATE
	f, size, err := openRegular(l.path, flags)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(l.path), 0o755); err == nil {
			return openRegular(l.path, flags)
		}
	}
	return f, size, err
}

func endsLine(f *os.File, size int64) bool {
	var last [1]byte
	_, err := f.ReadAt(last[:], size-1)
	return err == nil && last[0] == '\n'
}

// history reads a log as it was when it was opened, whatever rotation follows.
type history struct {
	files []*os.File // oldest first
	parts []*io.SectionReader
	want  int // lines from the end; negative for all

	lines *bufio.Reader // nil before the first read
	last  wire.ServiceEvent
	held  bool // last did not fit in its batch
}

func (l *logFile) open(lines int) (*history, error) {
	h := &history{want: lines, last: wire.ServiceEvent{Type: wire.ServiceEventStdout, Time: time.Now()}}
	for _, path := range []string{l.path + olderSuffix, l.path} {
		f, size, err := openRegular(path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			h.close()
			return nil, fmt.Errorf("read the log: %w", err)
		}
		h.files, h.parts = append(h.files, f), append(h.parts, io.NewSectionReader(f, 0, size))
	}
	return h, nil
}

func (h *history) close() { closeAll(h.files) }

// next returns a batch of lines, which is empty after the last.
func (h *history) next() (batch []wire.ServiceEvent, err error) {
	if h.lines == nil {
		if err := h.seek(); err != nil {
			return nil, err
		}
	}
	for size := 0; ; size += cost(h.last) {
		if !h.held {
			line, err := h.lines.ReadSlice('\n')
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
				return nil, err
			}
			if len(line) == 0 {
				return batch, nil
			}
			h.last = parseLine(string(line), h.last)
		}
		if h.held = size > 0 && size+cost(h.last) > maxBatch; h.held {
			return batch, nil
		}
		batch = append(batch, h.last)
	}
}

// seek finds the first line that is wanted, reading no more than what follows it.
func (h *history) seek() error {
	var readers []io.Reader
	want := h.want
	for _, part := range slices.Backward(h.parts) {
		if want >= 0 {
			start, found, err := lastLines(part, want)
			if err != nil {
				return err
			}
			part, want = io.NewSectionReader(part, start, part.Size()-start), want-found
		}
		readers = slices.Insert(readers, 0, io.Reader(part))
	}
	h.lines = bufio.NewReaderSize(io.MultiReader(readers...), maxLine+eventCost)
	return nil
}

// lastLines returns where the last n lines start, and how many there are.
func lastLines(r *io.SectionReader, n int) (start int64, found int, err error) {
	if n == 0 || r.Size() == 0 {
		return r.Size(), 0, nil
	}
	buf := make([]byte, maxLine)
	for end := r.Size() - 1; end > 0; { // the last newline starts no line
		from := max(0, end-int64(len(buf)))
		read, err := r.ReadAt(buf[:end-from], from)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, 0, err
		}
		for i := bytes.LastIndexByte(buf[:read], '\n'); i >= 0; i = bytes.LastIndexByte(buf[:i], '\n') {
			if found++; found == n {
				return from + int64(i) + 1, found, nil
			}
		}
		end = from
	}
	return 0, found + 1, nil
}

// parseLine gives a line of another form the time and the stream of the one before.
func parseLine(line string, before wire.ServiceEvent) wire.ServiceEvent {
	line = strings.TrimSuffix(line, "\n") + "\n"
	stamp, rest, _ := strings.Cut(line, " [")
	stream, data, _ := strings.Cut(rest, "] ")
	e := wire.ServiceEvent{Type: wire.ServiceEventType(stream), Data: data}
	var err error
	if e.Time, err = time.Parse(timeLayout, stamp); err != nil || e.Type != wire.ServiceEventStdout && e.Type != wire.ServiceEventStderr {
		return wire.ServiceEvent{Type: before.Type, Time: before.Time, Data: line}
	}
	return e
}
