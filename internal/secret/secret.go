// Package secret encrypts what the server must be able to read again, so that a
// copy of the database alone gives nothing away.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/fault"
)

const (
	keyBytes = 32
	// version begins every sealed value, which goes on with the base64 of AES-256-GCM's
	// nonce, text and tag.
	version = "v1:"
)

// Box seals and opens secrets with the keys in a file, one on a line in hex. The
// first seals, and any opens, so a key that was lost for a while can be added back.
type Box struct {
	path string
	mu   sync.Mutex
}

// At returns the box whose keys are at path. The first Seal or Derive makes the file.
func At(path string) *Box { return &Box{path: path} }

// Seal encrypts a secret. It opens only for the same owner, such as its row's id.
func (b *Box) Seal(owner string, secret []byte) (string, error) {
	key, err := b.first()
	if err != nil {
		return "", err
	}
	return version + base64.RawStdEncoding.EncodeToString(cipherOf(key).Seal(nil, nil, secret, []byte(owner))), nil
}

// Derive returns a key for one purpose, which is the same as long as the first key is.
func (b *Box) Derive(purpose string) ([]byte, error) {
	key, err := b.first()
	if err != nil {
		return nil, err
	}
	return hkdf.Expand(sha256.New, key, purpose, keyBytes)
}

// first makes a key if there is none.
func (b *Box) first() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	keys, err := b.keys()
	if err != nil {
		return nil, err
	} else if len(keys) > 0 {
		return keys[0], nil
	}
	key := make([]byte, keyBytes)
	rand.Read(key)
	return key, atomicfile.Write(b.path, fmt.Appendf(nil, "%x\n", key), 0o600)
}

func cipherOf(key []byte) cipher.AEAD {
	block, _ := aes.NewCipher(key)                 // the size is right
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the block is AES
	return aead
}

// Open returns what Seal was given.
func (b *Box) Open(owner, sealed string) ([]byte, error) {
	keys, err := b.keys()
	if err != nil {
		return nil, err
	}
	if text, err := base64.RawStdEncoding.DecodeString(strings.TrimPrefix(sealed, version)); err == nil {
		for _, key := range keys {
			if secret, err := cipherOf(key).Open(nil, nil, text, []byte(owner)); err == nil {
				return secret, nil
			}
		}
	}
	return nil, fault.New(fault.Conflict,
		"a stored secret opens with no key in secret.key in the server's data directory; add the old key's line back, or set the secret again")
}

func (b *Box) keys() (keys [][]byte, _ error) {
	text, err := os.ReadFile(b.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i, line := range strings.Fields(strings.TrimPrefix(string(text), "\ufeff")) {
		key, err := hex.DecodeString(line)
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("%s: key %d is not %d hex digits; restore the file from a backup", b.path, i+1, 2*keyBytes)
		}
		keys = append(keys, key)
	}
	return keys, nil
}
