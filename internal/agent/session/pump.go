package session

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// terminalBacklog is more than a terminal can hold. It cannot say how much it does.
const terminalBacklog = 512 << 10

var buffers = sync.Pool{New: func() any { return new([wire.MaxChunk]byte) }}

// pump records one stream until the command ends.
func (s *session) pump(f *os.File, kind wire.Kind) {
	buf := buffers.Get().(*[wire.MaxChunk]byte)
	defer buffers.Put(buf)
	for s.awaitRoom() {
		n, err := f.Read(buf[:])
		s.record(kind, buf[:n])
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			break
		}
	}
	s.drain(f, kind, buf[:])
}

// awaitRoom blocks while an attachment is a window behind. It reports false once
// the process has ended.
func (s *session) awaitRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.ended && s.output.end-s.neededLocked() >= wire.OutputWindow {
		s.room.Wait()
	}
	return !s.ended
}

// drain records what the ended process left in a stream. It neither waits for
// nor keeps up with a background child that still writes.
func (s *session) drain(f *os.File, kind wire.Kind, buf []byte) {
	// Any error means that there is no more to read.
	_ = control(f, func(fd int) (err error) {
		left := terminalBacklog
		if !s.tty {
			if left, err = unix.IoctlGetInt(fd, unix.TIOCINQ); err != nil {
				return err
			}
		}
		for left > 0 {
			n, err := unix.Read(fd, buf)
			if n <= 0 {
				return err
			}
			s.record(kind, buf[:n])
			left -= n
		}
		return nil
	})
}

// discard reads a stream until its last writer is gone, so that a background
// child neither blocks nor dies of SIGPIPE.
func discard(f *os.File) {
	defer f.Close()
	if f.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{f}) // a terminal ends with EIO
	}
}

func (s *session) record(kind wire.Kind, p []byte) {
	if len(p) == 0 {
		return
	}
	s.log.write(kind, p) // first, so that the file has whatever a client has seen
	s.mu.Lock()
	defer s.mu.Unlock()
	s.output.append(kind, p)
	s.output.trim(s.neededLocked())
	s.info.LastActivity = time.Now()
	s.news.Broadcast()
}

// input is a piece of what a client sent. Without data it is the end of input.
type input struct {
	from *place
	data []byte
	// written, if set, has room for the result of writing data.
	written chan<- error
}

// feed writes the queued input to the command until that ends. Input that the
// command cannot take is dropped and acknowledged, so that no sender waits for it.
func (s *session) feed() {
	for {
		in, ok := s.nextInput()
		switch {
		case !ok:
			return
		case s.stdio.in == nil:
		case len(in.data) > 0:
			if _, err := s.stdio.in.Write(in.data); in.written != nil {
				in.written <- err
			}
			s.midLine = in.data[len(in.data)-1] != '\n' && in.data[len(in.data)-1] != '\r'
		case !s.tty:
			s.stdio.in.Close()
		case !s.midLine:
			_, _ = s.stdio.in.WriteString("\x04")
		default:
			// The first one only hands over the unfinished line.
			_, _ = s.stdio.in.WriteString("\x04\x04")
			s.midLine = false
		}
		s.mu.Lock()
		in.from.inputDone += int64(len(in.data))
		s.news.Broadcast()
		s.mu.Unlock()
	}
}

func (s *session) nextInput() (input, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || len(s.inputs) == 0 {
		s.feeding = false
		return input{}, false
	}
	in := s.inputs[0]
	s.inputs[0] = input{}
	s.inputs = s.inputs[1:]
	return in, true
}

func (s *session) queueInputLocked(in input) {
	if s.ended {
		return
	}
	s.inputs = append(s.inputs, in)
	s.info.LastActivity = time.Now()
	if !s.feeding {
		s.feeding = true
		go s.feed()
	}
}
