package wire

import (
	"io"
	"net"
	"sync"
)

// Duplex is a connection whose directions end separately.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Splice copies between two connections until both directions have ended, and
// closes them. If one breaks, the other is aborted. A connection may have a method
// AwaitHangUp(), to tell when it is gone altogether after the end of its data.
//
// Splice does not wait for a Read or Write that closing fails to interrupt.
func Splice(a, b Duplex) {
	outcomes := make(chan outcome, 4) // two from each direction
	go pass(a, b, outcomes)
	go pass(b, a, outcomes)
	last := <-outcomes
	if last == halfDone {
		last = <-outcomes
	}
	end := closeInOrder
	if last == broken {
		end = Abort
	}
	var closing sync.WaitGroup // one that is slow to close must not hold up the other
	closing.Go(func() { _ = end(a) })
	_ = end(b)
	closing.Wait()
}

// lingerer is a TCP connection.
type lingerer interface{ SetLinger(seconds int) error }

// ResetOnExit makes a connection's peer see a failure if this process ends during a
// Splice. The kernel would otherwise close it as if the data were complete.
func ResetOnExit(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // fails if it is closed already
}

func closeInOrder(conn io.Closer) error {
	if c, ok := conn.(lingerer); ok {
		_ = c.SetLinger(-1) // undoes ResetOnExit
	}
	return conn.Close()
}

// Abort closes a connection so that its peer sees a failure, if it can do that.
func Abort(conn io.Closer) error {
	switch c := conn.(type) {
	case interface{ Abort() error }:
		return c.Abort()
	case lingerer:
		_ = c.SetLinger(0) // fails if it is closed already
	}
	return conn.Close()
}

type outcome int

const (
	halfDone outcome = iota // one direction has no more to do
	allDone
	broken
)

func pass(dst, src Duplex, outcomes chan<- outcome) {
	buf := pipeBuffers.Get().(*[headerSize + pipeChunk]byte)
	defer pipeBuffers.Put(buf)
	for deaf := false; ; {
		n, err := src.Read(buf[:pipeChunk])
		if n > 0 && !deaf {
			// What dst said before it stopped listening is still delivered. Meanwhile src
			// is drained, since it may not read until it has written.
			if _, err := dst.Write(buf[:n]); err != nil {
				deaf = true
				outcomes <- halfDone
			}
		}
		switch {
		case err == nil:
			continue
		case err != io.EOF: //nolint:errorlint // a wrapped EOF is a broken connection
			outcomes <- broken
			return
		case !deaf:
			_ = dst.CloseWrite() // the other direction finds out if dst is broken
			outcomes <- halfDone
		}
		if c, ok := src.(interface{ AwaitHangUp() }); ok {
			c.AwaitHangUp()
			outcomes <- allDone
		}
		return
	}
}
