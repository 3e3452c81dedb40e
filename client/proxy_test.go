//go:build linux

package client_test

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/client"
)

// proxy stands between a client and the server, and breaks connections.
type proxy struct {
	target string
	// budget gives the bytes that each direction of the nth connection may carry.
	budget      func(n int64) int64
	connections atomic.Int64
	refusing    atomic.Bool
	refused     atomic.Int64
	open        sync.Map // of net.Conn
}

func unlimited(int64) int64 { return 1 << 60 }

func (f fixture) throughProxy(budget func(int64) int64, options ...client.Option) (*proxy, *client.Client) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	p := &proxy{target: strings.TrimPrefix(f.server.URL, "http://"), budget: budget}
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			workers.Go(func() { p.serve(f.T, conn) })
		}
	})
	f.Cleanup(func() {
		listener.Close()
		p.cut()
		workers.Wait()
	})
	c, err := client.New("http://"+listener.Addr().String(), f.server.Token, options...)
	f.must(err)
	return p, c
}

func (p *proxy) serve(t *testing.T, near net.Conn) {
	defer near.Close()
	p.open.Store(near, nil)
	if p.refusing.Load() {
		p.refused.Add(1)
		return
	}
	far, err := net.Dial("tcp", p.target)
	if err != nil {
		t.Error(err)
		return
	}
	budget := p.budget(p.connections.Add(1))
	carry := func(to, from net.Conn) {
		_, _ = io.CopyN(to, from, budget) // ends by a break either way
		near.Close()
		far.Close()
	}
	go carry(far, near)
	carry(near, far)
}

// cut breaks every connection, and refuses new ones until mend.
func (p *proxy) cut() {
	p.refusing.Store(true)
	p.open.Range(func(conn, _ any) bool {
		conn.(net.Conn).Close()
		return true
	})
}

func (p *proxy) mend() { p.refusing.Store(false) }
