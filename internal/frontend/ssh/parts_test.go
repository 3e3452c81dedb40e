package ssh

import (
	"bytes"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestHostKeyIsMadeOnceAndNeverReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	first, made, err := LoadHostKey(path)
	must(t, err)
	if info, err := os.Stat(path); !made || err != nil || info.Mode() != 0o600 || first.PublicKey().Type() != "ssh-ed25519" {
		t.Fatalf("made %v, a key of type %s, in %v, %v", made, first.PublicKey().Type(), info, err)
	}
	if again, made, err := LoadHostKey(path); err != nil || made || !bytes.Equal(again.PublicKey().Marshal(), first.PublicKey().Marshal()) {
		t.Errorf("a second start has another key: made %v, %v", made, err)
	}

	must(t, os.WriteFile(path, nil, 0o600))
	link := path + ".link"
	must(t, os.Symlink(path+".unmounted", link))
	for _, broken := range []string{path, link} {
		if _, _, err := LoadHostKey(broken); err == nil || !strings.Contains(err.Error(), "restore it from a backup") {
			t.Errorf("%s gives %v", broken, err)
		}
		if text, _ := os.ReadFile(broken); len(text) > 0 {
			t.Errorf("%s was replaced", broken)
		}
	}
}

// visitor is a connection that only has an address.
type visitor struct {
	net.Conn
	from   netip.Addr
	closed bool
}

func (v *visitor) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(v.from, 1))
}

func (v *visitor) Close() error {
	v.closed = true
	return nil
}

func TestAFloodDisplacesOnlyItself(t *testing.T) {
	var l lobby
	person := &visitor{from: netip.MustParseAddr("198.51.100.7")}
	l.enter(person)
	var flood []*visitor
	for from := netip.MustParseAddr("2001:db8::1"); len(flood) < 2*maxStrangers; from = from.Next() {
		flood = append(flood, &visitor{from: from})
		l.enter(flood[len(flood)-1])
	}
	for i, v := range flood {
		if v.closed != (i <= maxStrangers) {
			t.Fatalf("connection %d of the flood: closed is %v", i, v.closed)
		}
	}
	if person.closed {
		t.Error("a flood from one network pushed out a connection from another")
	}
}

func TestModesEndWhereTheyCannotBeRead(t *testing.T) {
	for _, end := range []string{"", "\x00\x35\x00\x00\x00\x01", "\xa0\x00\x00\x00\x01", "\x35\x00"} {
		if got := parseModes([]byte("\x03\x00\x00\x00\x08" + end)); !maps.Equal(got, map[uint8]uint32{3: 8}) {
			t.Errorf("with %q: got %v", end, got)
		}
	}
}

func TestForwardsListenOnLoopbackUnlessAsked(t *testing.T) {
	for host, want := range map[string]string{"localhost": "127.0.0.1", "LocalHost": "127.0.0.1", "": "0.0.0.0", "*": "0.0.0.0", "::1": "::1"} {
		if got := bindAddress(wire.Socket{Host: host}); got.Host != want {
			t.Errorf("%q gives %q, want %q", host, got.Host, want)
		}
	}
}

func TestOwnLinesCannotSteerATerminal(t *testing.T) {
	if got := ownLine("a\x1b[2J\r\nb\u202e\u009b"); got != "roost: a?[2J??b??" {
		t.Errorf("got %q", got)
	}
}
