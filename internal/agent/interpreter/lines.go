package interpreter

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// lines is the link to the kernels for Node and Bash: a socket that is their stdin, on which
// they answer with lines of JSON. Neither could speak ZeroMQ without packages.
type lines struct {
	kernel *kernel
	socket *os.File
	// encode returns the line that submits a request.
	encode func(request) ([]byte, error)
}

// report is a line from the kernel.
type report struct {
	// Serial is the cell's. The first report is that cell 0 is done.
	Serial  int        `json:"serial"`
	Running bool       `json:"running"`
	Result  bundle     `json:"result"`
	Error   *exception `json:"error"`
	Done    bool       `json:"done"`
}

// newLines gives a kernel its link, and returns its end of the socket.
func newLines(k *kernel, encode func(request) ([]byte, error)) (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	err = unix.SetNonblock(ends[0], true)
	k.link = &lines{kernel: k, socket: os.NewFile(uintptr(ends[0]), "socket"), encode: encode}
	return ends[1], err
}

func (l *lines) close()     { l.socket.Close() }
func (l *lines) interrupt() { l.kernel.signal(unix.SIGINT) }

func (l *lines) submit(req request) error {
	line, err := l.encode(req)
	if err == nil {
		_, err = l.socket.Write(append(line, '\n'))
	}
	return err
}

func (l *lines) serve() error {
	k, reader := l.kernel, bufio.NewReaderSize(l.socket, wire.MaxChunk)
	for {
		line, err := readLine(reader, wire.MaxCellEvent)
		if errors.Is(err, bufio.ErrTooLong) {
			if c := k.cell.Load(); c != nil {
				k.emit(c, tooLarge())
			}
			continue
		}
		if err != nil {
			return err
		}
		var r report
		if json.Unmarshal(line, &r) != nil {
			continue
		}
		k.markReady()
		c := k.current(r.Serial)
		if c == nil {
			continue
		}
		if r.Running {
			c.markRunning()
		}
		if r.Result != nil {
			k.emit(c, r.Result.event(true))
		}
		if r.Error != nil {
			k.emit(c, r.Error.event())
		}
		if r.Done {
			c.markDone()
		}
	}
}

// readLine skips a line that is longer than limit, and says so with bufio.ErrTooLong.
func readLine(r *bufio.Reader, limit int) (line []byte, tooLong error) {
	for {
		part, err := r.ReadSlice('\n')
		if tooLong != nil || len(line)+len(part) > limit {
			line, tooLong = nil, bufio.ErrTooLong
		} else {
			line = append(line, part...)
		}
		switch {
		case err == nil:
			return line, tooLong
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}
