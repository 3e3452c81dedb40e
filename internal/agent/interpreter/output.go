package interpreter

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxPipe is the most that a pipe holds, and so all that was written before a drain began.
	maxPipe = 1 << 20
	// maxTail is how much is kept of what a kernel writes outside any cell.
	maxTail = 600
)

// output reads a kernel's stdout and stderr. What comes while no cell runs is dropped, so that
// a program in the background never blocks.
type output struct {
	pipes   [2]pipe
	reading sync.WaitGroup

	mu   sync.Mutex // held from a read until its bytes are in the feed
	to   *feed
	last []byte
}

type pipe struct {
	file   *os.File
	raw    syscall.RawConn
	stream wire.CellEventType
	buf    []byte
}

func newOutput(files [2]*os.File) *output {
	o := &output{}
	for i, stream := range streams {
		raw, _ := files[i].SyscallConn() // fails only for a nil file
		o.pipes[i] = pipe{files[i], raw, stream, make([]byte, wire.MaxChunk)}
	}
	for _, p := range o.pipes {
		o.reading.Go(func() { o.follow(p) })
	}
	return o
}

func (o *output) follow(p pipe) {
	for n := 1; n > 0; {
		err := p.raw.Read(func(fd uintptr) bool {
			o.mu.Lock()
			defer o.mu.Unlock()
			var empty bool
			n, empty = o.readLocked(fd, p)
			return !empty
		})
		if err != nil {
			return
		}
	}
}

// readLocked passes on one read. If that gives nothing, empty tells whether more may come.
func (o *output) readLocked(fd uintptr, p pipe) (n int, empty bool) {
	n, err := unix.Read(int(fd), p.buf)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(int(fd), p.buf)
	}
	if n > 0 && p.stream == wire.CellStderr {
		o.emptyLocked(o.pipes[0]) // so that a complaint never comes before the output that led to it
	}
	switch {
	case n <= 0:
		return 0, errors.Is(err, unix.EAGAIN)
	case o.to != nil:
		o.to.text(p.stream, p.buf[:n])
	default:
		o.last = append(o.last, p.buf[max(0, n-maxTail):n]...)
		o.last = o.last[max(0, len(o.last)-maxTail):]
	}
	return n, false
}

func (o *output) emptyLocked(p pipe) {
	_ = p.raw.Control(func(fd uintptr) { // a closed pipe has been drained
		for n, total := 1, 0; n > 0 && total < maxPipe; total += n {
			n, _ = o.readLocked(fd, p)
		}
	})
}

func (o *output) drainLocked() {
	for _, p := range o.pipes {
		o.emptyLocked(p)
	}
}

// drain passes on all that has been written so far.
func (o *output) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drainLocked()
}

// redirect drains, and sends what follows to another feed, or to none.
func (o *output) redirect(to *feed) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drainLocked()
	o.to = to
}

// tail returns the end of what was written outside cells.
func (o *output) tail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drainLocked()
	return string(o.last)
}

func (o *output) close() {
	o.drain()
	for _, p := range o.pipes {
		p.file.Close()
	}
	o.reading.Wait()
}
