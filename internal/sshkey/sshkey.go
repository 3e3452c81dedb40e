// Package sshkey reads SSH public keys in the forms in which people have them, and
// refuses those that roost does not take.
package sshkey

import (
	"bytes"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roostvm/roost/internal/fault"
)

const (
	maxBytes   = 1 << 20
	minRSABits = 2048
	dsa        = "ssh-dss"

	blockBegin = "---- BEGIN SSH2 PUBLIC KEY ----"
	blockEnd   = "---- END SSH2 PUBLIC KEY ----"

	makeOne = "make one with: ssh-keygen -t ed25519"
)

// Key is a public key and the comment that came with it.
type Key struct {
	ssh.PublicKey
	// Comment has only printable characters.
	Comment string
}

// Fingerprint is what ssh-keygen -l prints, as in SHA256:….
func (k Key) Fingerprint() string { return ssh.FingerprintSHA256(k.PublicKey) }

// Text returns the key as a line of authorized_keys, without a comment or a line break.
func (k Key) Text() string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.PublicKey))) }

var (
	private    = regexp.MustCompile(`PRIVATE KEY ?-|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE`)
	lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	errDSA     = errors.New("it is a DSA key, which is too weak; " + makeOne)
	errNoKey   = errors.New(`it is not a whole public key, which is one line such as "ssh-ed25519 AAAA… comment"; copy all of the .pub file`)
)

// Read returns the keys in a .pub file, an authorized_keys file or a file of RFC 4716,
// each once. It fails unless there is one and all are fit for use. Its faults quote
// nothing, since the text may be a secret.
func Read(r io.Reader) ([]Key, error) {
	// Windows editors add a byte order mark, and PowerShell writes UTF-16.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, encoding.BOMOverride(transform.Nop)), maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case private.Match(data):
		return nil, fault.New(fault.Invalid, "that is a private key, which must stay with you; give the public one, from the file that ends in .pub or from: ssh-keygen -y -f FILE")
	case len(data) > maxBytes:
		return nil, fault.New(fault.Invalid, "that is over 1 MiB, which is too much for public keys; give a file that ends in .pub")
	case bytes.Contains(data, []byte("PUBLIC KEY-----")):
		return nil, fault.New(fault.Invalid, "that key is in PEM; convert it with: ssh-keygen -i -m PKCS8 -f FILE")
	}
	var keys []Key
	seen := map[string]bool{}
	lines := strings.Split(lineBreaks.Replace(string(data)), "\n")
	for i := range lines {
		lines[i] = tidy(lines[i])
	}
	for at := 0; at < len(lines); {
		if lines[at] == "" || lines[at][0] == '#' {
			at++
			continue
		}
		key, used, err := next(lines[at:])
		if err == nil {
			err = check(key.PublicKey)
		}
		if err != nil {
			return nil, fault.New(fault.Invalid, "line %d: %v", at+1, err)
		}
		if at += used; !seen[key.Text()] {
			keys, seen[key.Text()] = append(keys, key), true
		}
	}
	if len(keys) == 0 {
		return nil, fault.New(fault.Invalid, "there is no key in it; give the text of a .pub file, or %s", makeOne)
	}
	return keys, nil
}

// tidy undoes what pasting does to spaces, and drops what cannot be seen.
func tidy(line string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return -1
		}
		return r
	}, line))
}

// next reads the key that starts the lines, and says how many it took.
func next(lines []string) (_ Key, used int, _ error) {
	if lines[0] == blockBegin {
		return readBlock(lines)
	}
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(lines[0]))
	if err != nil && strings.HasPrefix(lines[0], dsa+" ") {
		return Key{}, 0, errDSA
	} else if err != nil {
		return Key{}, 0, errNoKey
	}
	if len(options) > 0 {
		return Key{}, 0, errors.New("there are options before the key, which roost would not enforce; remove them, and limit the key with --prefix or --expires")
	}
	// As cat leaves files that have no final line break.
	if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(joined.FindString(comment))); err == nil {
		return Key{}, 0, errors.New("it holds two keys; put each on a line of its own")
	}
	return Key{key, comment}, 1, nil
}

var joined = regexp.MustCompile(`(sk-)?(ssh|ecdsa)-[a-z0-9@.-]+ +AAAA\S+`)

// readBlock reads the format of RFC 4716, in which PuTTY saves public keys.
func readBlock(lines []string) (_ Key, used int, _ error) {
	var body, header, comment string
	for i, line := range lines[1:] {
		switch {
		case line == blockEnd:
			wire, err := base64.StdEncoding.DecodeString(body)
			key, parseErr := ssh.ParsePublicKey(wire)
			if err != nil || parseErr != nil {
				return Key{}, 0, errNoKey
			}
			return Key{key, comment}, i + 2, nil
		case len(body)+len(header) > 16<<10:
			return Key{}, 0, errNoKey
		case header == "" && !strings.Contains(line, ":"):
			body += line
		case strings.HasSuffix(line, `\`):
			header += strings.TrimSuffix(line, `\`)
		default:
			if name, value, _ := strings.Cut(header+line, ":"); strings.EqualFold(name, "Comment") {
				comment = strings.Trim(value, ` "`)
			}
			header = ""
		}
	}
	return Key{}, 0, fmt.Errorf("the key that begins here lacks its last line, %q", blockEnd)
}

func check(key ssh.PublicKey) error {
	if _, ok := key.(*ssh.Certificate); ok {
		return errors.New("it is a certificate, whose limits roost would not enforce; give the key itself, from the .pub file without -cert in its name")
	}
	if key.Type() == dsa {
		return errDSA
	}
	if inner, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := inner.CryptoPublicKey().(*rsa.PublicKey); ok && r.N.BitLen() < minRSABits {
			return fmt.Errorf("it is an RSA key of %d bits, and the least is %d; %s", r.N.BitLen(), minRSABits, makeOne)
		}
	}
	return nil
}
