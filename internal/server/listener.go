package server

import (
	"net"
	"sync"
)

// listener can cut every connection that it has accepted. http.Server forgets
// those that became WebSockets.
type listener struct {
	*net.TCPListener // nil if it is unbound
	at               *net.TCPAddr
	open             sync.Map // of *conn
}

func listen(address string) (*listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &listener{TCPListener: l.(*net.TCPListener), at: l.Addr().(*net.TCPAddr)}, nil
}

// unbound accepts nothing. It only tells a worker the port that is in its machines' URLs.
func unbound(port int) *listener { return &listener{at: &net.TCPAddr{IP: net.IPv4zero, Port: port}} }

func (l *listener) bound() bool { return l.TCPListener != nil }

func (l *listener) address() *net.TCPAddr { return l.at }

func (l *listener) Accept() (net.Conn, error) {
	tcp, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &conn{TCPConn: tcp, listener: l}
	l.open.Store(c, struct{}{})
	return c, nil
}

func (l *listener) cut() {
	if l.bound() {
		l.Close()
	}
	for c := range l.open.Range {
		c.(*conn).Close()
	}
}

type conn struct {
	*net.TCPConn
	listener *listener
}

func (c *conn) Close() error {
	c.listener.open.Delete(c)
	return c.TCPConn.Close()
}
