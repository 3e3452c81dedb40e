package network

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/crypto/cryptobyte"

	"github.com/roostvm/roost/internal/network/egress"
)

// Browsers put a decoy of Encrypted Client Hello in every ClientHello, which no
// observer can tell from a real one that hides another name. But only a server with
// ECH keys can read a hidden name, and such a server must send its keys to a client
// that has used a wrong one. So the gateway asks the server.

const (
	echProbeTimeout = 10 * time.Second
	echAnswerLife   = 10 * time.Minute
	maxECHAnswers   = 256
)

type tlsServer struct {
	name string
	addr netip.AddrPort
}

// echAnswer is shared by the connections that a browser opens at once.
type echAnswer struct {
	asked time.Time
	get   func() (bool, error)
}

// echAnswers belongs to one gateway, so that no guest learns where another has been.
type echAnswers struct {
	mu      sync.Mutex
	servers map[tlsServer]*echAnswer
}

// mayReadECH reports false only for a server that has shown that it has no ECH. The
// guest must be allowed to send it that name.
func (g *Gateway) mayReadECH(server tlsServer) bool {
	known := &g.ech
	known.mu.Lock()
	answer := known.servers[server]
	if answer == nil || time.Since(answer.asked) > echAnswerLife {
		if known.servers == nil || len(known.servers) >= maxECHAnswers {
			known.servers = map[tlsServer]*echAnswer{}
		}
		answer = &echAnswer{time.Now(), sync.OnceValues(func() (bool, error) { return g.probeECH(server) })}
		known.servers[server] = answer
	}
	known.mu.Unlock()

	reads, err := answer.get()
	if err != nil {
		g.log(slog.LevelInfo, "cannot tell whether a server has Encrypted Client Hello", "name", server.name, "to", server.addr, "error", err)
		known.mu.Lock()
		defer known.mu.Unlock()
		if known.servers[server] == answer {
			delete(known.servers, server)
		}
	}
	return reads || err != nil
}

// probeECH checks no certificate: it sends nothing but the name, and the server may
// have an authority that only the guest trusts.
func (g *Gateway) probeECH(server tlsServer) (bool, error) {
	ctx, cancel := context.WithTimeout(g.ctx, echProbeTimeout)
	defer cancel()
	greet := func(config *tls.Config) error {
		conn, err := g.network.uplink.dial(ctx, egress.TCP, server.addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		config.ServerName, config.InsecureSkipVerify = server.name, true
		return tls.Client(conn, config).HandshakeContext(ctx)
	}
	keys, err := strangeECHKeys(server.name)
	if err != nil {
		return false, err
	}
	err = greet(&tls.Config{
		MinVersion:                          tls.VersionTLS13,
		EncryptedClientHelloConfigList:      keys,
		EncryptedClientHelloRejectionVerify: func(tls.ConnectionState) error { return nil },
	})
	if rejection, ok := errors.AsType[*tls.ECHRejectionError](err); ok {
		return len(rejection.RetryConfigList) > 0, nil
	}
	// ECH needs TLS 1.3, so a server that chooses an earlier version has none.
	old := false
	_ = greet(&tls.Config{MinVersion: tls.VersionTLS12, VerifyConnection: func(state tls.ConnectionState) error {
		old = state.Version < tls.VersionTLS13
		return nil
	}})
	if old {
		return false, nil
	}
	return true, err
}

// strangeECHKeys returns an ECHConfigList with a key that no server has.
func strangeECHKeys(name string) ([]byte, error) {
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	var list cryptobyte.Builder
	list.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(echConfig(name, key.PublicKey())) })
	return list.Bytes()
}

// echConfig takes a name of at most 255 bytes.
func echConfig(name string, key *ecdh.PublicKey) []byte {
	const version, x25519, hkdfSHA256, aes128GCM = 0xfe0d, 0x20, 1, 1
	var config cryptobyte.Builder
	config.AddUint16(version)
	config.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddUint8(0) // the key's id
		b.AddUint16(x25519)
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(key.Bytes()) })
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddUint16(hkdfSHA256); b.AddUint16(aes128GCM) })
		b.AddUint8(0) // no padding of names
		b.AddUint8LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(name)) })
		b.AddUint16(0) // no extensions
	})
	return config.BytesOrPanic()
}
