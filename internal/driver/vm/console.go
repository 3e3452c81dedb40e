package vm

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"
)

const (
	consoleBytes = 8 << 10
	// consoleGrace is for reading the last words of a QEMU that has ended.
	consoleGrace = time.Second
)

// console keeps the end of what QEMU and the guest's serial port write during a
// start. Once it is closed QEMU discards both, so a guest can fill nothing.
type console struct {
	socket *os.File
	done   chan struct{}
	tail   []byte // the reader's until done
}

// newConsole also returns the file for QEMU's stdout and stderr.
func newConsole() (*console, *os.File, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	c := &console{socket: ours, done: make(chan struct{})}
	go c.read()
	return c, theirs, nil
}

func (c *console) read() {
	defer close(c.done)
	buf := make([]byte, 4096)
	for {
		n, err := c.socket.Read(buf)
		c.tail = append(c.tail, buf[:n]...)
		c.tail = c.tail[max(len(c.tail)-consoleBytes, 0):]
		if err != nil {
			return
		}
	}
}

// close may be repeated.
func (c *console) close() {
	c.socket.Close()
	<-c.done
}

// text closes the console of an ended QEMU and returns what is safe to print.
func (c *console) text() string {
	select {
	case <-c.done:
	case <-time.After(consoleGrace):
	}
	c.close()
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return -1
	}, string(c.tail)))
}

// explain adds the console's text to the error of a failed start.
func (c *console) explain(err error) error {
	if text := c.text(); text != "" {
		return fmt.Errorf("%w; the console ends with:\n%s", err, text)
	}
	return err
}
