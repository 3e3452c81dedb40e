package network_test

import (
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/testnet"
)

func TestECHPassesOnlyToAServerThatCannotReadIt(t *testing.T) {
	g, authority := newGuarded(t, network.Config{}, network.Spec{}), testnet.NewAuthority(t)
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	check(t, err)
	const without, old, with, mute = ":443", ":1443", ":2443", ":3443"
	var mu sync.Mutex
	heard := map[string][]string{}
	for port, config := range map[string]*tls.Config{
		without: {},
		old:     {MaxVersion: tls.VersionTLS12},
		with:    {EncryptedClientHelloKeys: []tls.EncryptedClientHelloKey{{Config: network.ECHConfig("a.test", key.PublicKey()), PrivateKey: key.Bytes(), SendAsRetry: true}}},
	} {
		config.Certificates = []tls.Certificate{authority.Issue("a.test", "b.test")}
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			mu.Lock()
			defer mu.Unlock()
			heard[port] = append(heard[port], hello.ServerName)
			return nil, nil
		}
		g.w.serve(publicHost+port, func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, tls.Server(conn, config)) })
	}
	g.w.serve(publicHost+mute, func(conn *net.TCPConn) { _, _ = conn.Read(make([]byte, 1)) })

	// greet hides b.test behind a name, and reports whether the server's answer came.
	greet := func(port, shown string) bool {
		config := network.ECHConfig(shown, key.PublicKey())
		return !errors.Is(tls.Client(g.dial("tcp", publicHost+port), &tls.Config{
			ServerName: "b.test", RootCAs: authority.Pool(), EncryptedClientHelloConfigList: append([]byte{0, byte(len(config))}, config...),
		}).Handshake(), syscall.ECONNRESET)
	}
	want := func(port, shown string, passes bool, names ...string) {
		t.Helper()
		got := greet(port, shown)
		mu.Lock()
		defer mu.Unlock()
		if got != passes || !slices.Equal(heard[port], names) {
			t.Errorf("%s at %s: passed is %v, and the server heard %q; want %v and %q", shown, port, got, heard[port], passes, names)
		}
		clear(heard)
	}
	g.resolve("a.test")
	want(with, "a.test", true, "b.test") // without a policy, there is no probe

	g.allow("a.test")
	want(without, "c.test", false)
	want(without, "a.test", true, "a.test", "a.test")
	want(without, "a.test", true, "a.test")
	want(old, "a.test", true, "a.test", "a.test", "a.test")
	want(with, "a.test", false, "a.test")
	want(with, "a.test", false)
	want(mute, "a.test", false)
	g.wantRecord("a.test:2443 encrypted_name")
	g.wantRecord("a.test:3443 encrypted_name")

	policy, err := g.guard.Matcher().Apply(egress.Edit{AllowECH: new(true)})
	check(t, err)
	g.guard.Enforce(policy.For(nil))
	want(with, "a.test", true, "b.test")
}
