package network

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/roostvm/roost/internal/wire"
)

// forwardFar is the rest of forwardToPeer for a peer on another node.
func (g *Gateway) forwardFar(a *attempt, peer *PeerConn) {
	abort := func() { _ = peer.Far.Abort() } // cannot fail
	defer abort()
	// The handshake may wait for a guest that has given up.
	defer context.AfterFunc(peer.Allowed, abort)()
	if guest := g.handshake(a); guest != nil {
		g.spliceFar(guest, peer.Far, peer)
	}
}

// Answer relays between Link and the node of the machine that has called, until the end.
func (c *PeerConn) Answer(caller *wire.Pipe) { c.Link.gateway.spliceFar(c.Link.conn, caller, c) }

func (g *Gateway) spliceFar(guest *net.TCPConn, far *wire.Pipe, peer *PeerConn) {
	for _, end := range []context.Context{g.ctx, peer.Allowed} {
		defer context.AfterFunc(end, func() {
			_ = far.Abort() // cannot fail
			_ = guest.Close()
		})()
	}
	wire.Splice(&nearEnd{TCPConn: guest, report: peer.Active}, farEnd{far, func() {
		peer.Active()
		g.arrived(0)
	}})
}

// nearEnd is a guest's connection that reports each read.
type nearEnd struct {
	*net.TCPConn
	report func()
	broken atomic.Bool
}

func (e *nearEnd) Read(p []byte) (int, error) {
	n, err := e.TCPConn.Read(p)
	e.report()
	// The kernel reports a reset once. If a write got it, reads see a plain end.
	if err == io.EOF && e.broken.Load() { //nolint:errorlint // a Read does not wrap it
		err = syscall.ECONNRESET
	}
	return n, err
}

func (e *nearEnd) Write(p []byte) (int, error) {
	n, err := e.TCPConn.Write(p)
	if err != nil {
		e.broken.Store(true)
	}
	return n, err
}

// farEnd reports each read, and so before the write that a paused guest could hold up.
type farEnd struct {
	*wire.Pipe
	report func()
}

func (e farEnd) Read(p []byte) (int, error) {
	defer e.report()
	return e.Pipe.Read(p)
}
