package sniff

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"golang.org/x/crypto/cryptobyte"
)

const (
	recordCipherSpec = 20
	recordAlert      = 21
	recordHandshake  = 22
	recordData       = 23
	recordHeader     = 5
	tlsMajor         = 3

	messageClientHello = 1
	messageHeader      = 4

	extensionServerName = 0
	extensionECH        = 0xfe0d
	extensionESNI       = 0xffce // ECH's forerunner

	// randomOffset is where a ServerHello's random is in the server's stream.
	randomOffset = recordHeader + messageHeader + 2
)

// retryRandom marks the ServerHello that asks for a second ClientHello (RFC 8446, 4.1.3).
var retryRandom = sha256.Sum256([]byte("HelloRetryRequest"))

type tlsState struct {
	hellos int
	// heard is the start of the server's stream.
	heard []byte
}

// Hear takes the server's next bytes, before the client gets them. It reports
// whether it wants more.
func (s *Scanner) Hear(p []byte) bool {
	missing := randomOffset + len(retryRandom) - len(s.tls.heard)
	s.tls.heard = append(s.tls.heard, p[:min(len(p), missing)]...)
	return len(p) < missing
}

// accepted reports whether the server has answered with anything but a request to
// try again.
func (t *tlsState) accepted() bool {
	return len(t.heard) == randomOffset+len(retryRandom) && !bytes.Equal(t.heard[randomOffset:], retryRandom[:])
}

// startsLikeTLS judges a record's header and the byte after it, whatever its version,
// which some servers ignore. They take a ClientHello, and may skip an alert before it.
// The length that starts a message of MySQL or MongoDB can have a record's first byte.
func startsLikeTLS(p []byte) bool {
	const alertBytes = 2
	return p[0] == recordHandshake && p[recordHeader] == messageClientHello ||
		p[0] == recordAlert && binary.BigEndian.Uint16(p[3:]) == alertBytes
}

// clientHello reads the records over which one is spread.
func (s *Scanner) clientHello(p []byte) (int, error) {
	var message []byte
	for rest := p; len(rest) >= recordHeader; {
		end := recordHeader + int(binary.BigEndian.Uint16(rest[3:]))
		if rest[0] != recordHandshake || end == recordHeader || len(p)-len(rest)+end > maxUnit {
			return 0, ErrUnreadable
		} else if len(rest) < end {
			break
		}
		message, rest = append(message, rest[recordHeader:end]...), rest[end:]
		if len(message) < messageHeader {
			continue
		}
		size := messageHeader + int(binary.BigEndian.Uint32(message)&0xffffff)
		if message[0] != messageClientHello || len(message) > size {
			return 0, ErrUnreadable
		} else if len(message) < size {
			continue
		}
		name, ok := helloName(message[messageHeader:])
		if !ok {
			return 0, ErrUnreadable
		}
		s.found = append(s.found, name)
		if s.tls.hellos++; s.tls.hellos == 1 {
			s.become((*Scanner).afterHello)
		} else {
			s.become(nil) // a server asks only once
		}
		return len(p) - len(rest), nil
	}
	return 0, nil
}

// afterHello watches for a second ClientHello, which could have another name.
func (s *Scanner) afterHello(p []byte) (int, error) {
	switch {
	case s.tls.accepted():
		s.become(nil)
	case p[0] == recordHandshake:
		s.become((*Scanner).clientHello)
	case len(p) >= recordHeader:
		s.skip = int64(binary.BigEndian.Uint16(p[3:]))
		return recordHeader, nil
	}
	return 0, nil
}

func helloName(hello cryptobyte.String) (Name, bool) {
	const versionAndRandom = 2 + 32
	name := Name{TLS: true}
	var ignored, extensions cryptobyte.String
	if !hello.Skip(versionAndRandom) || !hello.ReadUint8LengthPrefixed(&ignored) || // the session
		!hello.ReadUint16LengthPrefixed(&ignored) || !hello.ReadUint8LengthPrefixed(&ignored) { // ciphers and compression
		return name, false
	}
	if !hello.Empty() && (!hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty()) {
		return name, false
	}
	for !extensions.Empty() {
		var kind uint16
		var data, list, host cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return name, false
		}
		switch kind {
		case extensionECH:
			name.Hidden = true
		case extensionESNI:
			return name, false
		case extensionServerName:
			var nameType uint8
			if name.Host != "" || !data.ReadUint16LengthPrefixed(&list) || !data.Empty() || !list.ReadUint8(&nameType) || nameType != 0 ||
				!list.ReadUint16LengthPrefixed(&host) || host.Empty() || !list.Empty() {
				return name, false
			}
			name.Host = string(host)
		}
	}
	return name, true
}
