package ssh

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
)

const (
	// maxStrangers bounds the connections that have yet to authenticate.
	maxStrangers = 512
	// maxPerKey bounds one key's connections.
	maxPerKey = 1024
	// maxPerHolder bounds the channels of all of a user's keys and connections. Each may
	// hold a window of 2 MiB in the server's memory, which no machine's limit counts.
	maxPerHolder = 2048
)

// lobby holds the connections that have yet to authenticate. A full one turns nobody away,
// which would let a stranger lock everyone out. It drops the oldest connection of the
// source that has the most.
type lobby struct {
	mu      sync.Mutex
	waiting []*stranger // oldest first
}

type stranger struct {
	conn   net.Conn
	source netip.Prefix
}

// enter takes a connection in until leave, and may close it before that.
func (l *lobby) enter(conn net.Conn) (leave func()) {
	s := &stranger{conn: conn, source: sourceOf(conn.RemoteAddr())}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, s); len(l.waiting) > maxStrangers {
		counts, most := map[netip.Prefix]int{}, 0
		for _, other := range l.waiting {
			counts[other.source]++
			most = max(most, counts[other.source])
		}
		i := slices.IndexFunc(l.waiting, func(other *stranger) bool { return counts[other.source] == most })
		l.waiting[i].conn.Close()
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting = slices.DeleteFunc(l.waiting, func(other *stranger) bool { return other == s })
	}
}

// sourceOf takes a whole IPv6 network for one source, since one host can use all of it.
func sourceOf(addr net.Addr) netip.Prefix {
	ip := addressOf(addr).Addr()
	source, _ := ip.Prefix(min(ip.BitLen(), 64)) // the length fits
	return source
}

func addressOf(addr net.Addr) netip.AddrPort {
	address, _ := netip.ParseAddrPort(addr.String()) // zero for what is not TCP
	return address
}

// census counts what each key, or each holder, has open.
type census struct {
	mu   sync.Mutex
	open map[string]int
}

// add changes a count, and returns it.
func (c *census) add(whose string, n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = map[string]int{}
	}
	if c.open[whose] += n; c.open[whose] == 0 {
		delete(c.open, whose)
	}
	return c.open[whose]
}

// holderOf names whose share a connection uses. It takes in each place in which that may
// act, so whoever adds another's key cannot use that one's share up.
func holderOf(places ...auth.SSHKey) string {
	var names []string
	for _, k := range places {
		names = append(names, k.Org+"/"+k.UserID)
	}
	return strings.Join(names, " ")
}

// slots bounds how many there are of something.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// await is take with some patience.
func (s slots) await(ctx context.Context, patience time.Duration) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return false
}

func (s slots) give() { <-s }
