package service

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxLine is the length at which a line is broken. Six times as much, which
	// JSON may need, fits in a reply.
	maxLine = 32 << 10
	// linePatience is how long an unfinished line waits for more.
	linePatience = time.Second
	// maxBacklog is the most that a pipe holds.
	maxBacklog = 1 << 20
)

// output is the reading ends of a process's stdout and stderr.
type output struct {
	pipes map[wire.ServiceEventType]*os.File
	pumps sync.WaitGroup
	ended atomic.Bool
}

// spawn starts a program with no input.
func spawn(config Config, cmd wire.Command) (*proc.Process, *output, error) {
	user := config.User()
	var (
		ours   [3]*os.File
		theirs [3]int
	)
	for i, end := range []account.End{account.ReadEnd, account.WriteEnd, account.WriteEnd} {
		var err error
		if theirs[i], ours[i], err = user.Pipe(end); err != nil {
			closeAll(ours[:i])
			return nil, nil, fmt.Errorf("open the program's streams: %w", err)
		}
		defer unix.Close(theirs[i])
	}
	ours[0].Close()
	process, err := config.Spawn(cmd, user, theirs)
	if err != nil {
		closeAll(ours[1:])
		if program := cmd.Args[0]; strings.Contains(program, " ") && strings.HasPrefix(err.Error(), program) {
			err = fmt.Errorf("%w (give the program and its arguments apart)", err)
		}
		return nil, nil, err
	}
	return process, &output{pipes: map[wire.ServiceEventType]*os.File{wire.ServiceEventStdout: ours[1], wire.ServiceEventStderr: ours[2]}}, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// record copies the output to a journal until finish.
func (o *output) record(j *journal) {
	for stream, f := range o.pipes {
		o.pumps.Go(func() { o.pump(f, &lineBuffer{stream: stream, journal: j}) })
	}
}

// finish records what is left in the pipes. It does not wait for their ends,
// which a process outside the service may have been handed.
func (o *output) finish() {
	o.ended.Store(true)
	for _, f := range o.pipes {
		_ = f.SetReadDeadline(time.Unix(1, 0)) // its pump may have closed it
	}
	o.pumps.Wait()
}

func (o *output) pump(f *os.File, lines *lineBuffer) {
	defer f.Close()
	defer lines.flush()
	buf := make([]byte, maxLine)
	for {
		var deadline time.Time
		if len(lines.rest) > 0 {
			deadline = time.Now().Add(linePatience)
		}
		// In this order, so that the deadline that finish sets is not undone.
		if f.SetReadDeadline(deadline) != nil || o.ended.Load() {
			drain(f, buf, lines)
			return
		}
		n, err := f.Read(buf)
		lines.add(buf[:n])
		switch {
		case err == nil || o.ended.Load():
		case errors.Is(err, os.ErrDeadlineExceeded):
			if !drain(f, buf, lines) { // a sleep of the machine also passes a deadline
				lines.flush()
			}
		default:
			return
		}
	}
}

// drain reads what a pipe holds, and reports whether that was anything.
func drain(f *os.File, buf []byte, lines *lineBuffer) bool {
	raw, err := f.SyscallConn()
	if err != nil {
		return false
	}
	left := maxBacklog
	_ = raw.Control(func(fd uintptr) { // any failure means that there is no more to read
		for left > 0 {
			n, _ := unix.Read(int(fd), buf)
			if n <= 0 {
				return
			}
			lines.add(buf[:n])
			left -= n
		}
	})
	return left < maxBacklog
}

// lineBuffer cuts a stream into lines for a journal.
type lineBuffer struct {
	stream  wire.ServiceEventType
	journal *journal
	rest    []byte
}

func (b *lineBuffer) add(p []byte) {
	var events []wire.ServiceEvent
	now, text := time.Now(), append(b.rest, p...) //nolint:gocritic // rest is set below
	for {
		line, after, whole := bytes.Cut(text, []byte("\n"))
		if len(line) > maxLine {
			end := maxLine
			for end > maxLine-utf8.UTFMax && !utf8.RuneStart(line[end]) {
				end--
			}
			line, after = text[:end], text[end:]
		} else if !whole {
			break
		}
		events, text = append(events, wire.ServiceEvent{Type: b.stream, Time: now, Data: string(line) + "\n"}), after
	}
	b.rest = append(b.rest[:0], text...)
	if len(events) > 0 {
		b.journal.record(events)
	}
}

// flush ends an unfinished line.
func (b *lineBuffer) flush() {
	if len(b.rest) > 0 {
		b.add([]byte("\n"))
	}
}
