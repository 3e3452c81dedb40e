package archive

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/fault"
)

// Key encrypts an archive, and names its chunks.
type Key struct {
	// secret is a pointer so that printing a struct that holds a Key does not show it.
	secret *[32]byte
}

// NewKey returns a random key.
func NewKey() Key {
	k := Key{new([32]byte)}
	rand.Read(k.secret[:])
	return k
}

// ParseKey reads what Text returns.
func ParseKey(text string) (Key, error) {
	secret, err := hex.DecodeString(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil || len(secret) != 32 {
		return Key{}, fault.New(fault.Invalid, "a backup key is one line of 64 hex digits, and this is not; use your copy of backup.key")
	}
	return Key{(*[32]byte)(secret)}, nil
}

// ReadKey reads the file that Write makes.
func ReadKey(path string) (Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Key{}, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return Key{}, fault.New(fault.Invalid, "%s: %v", path, err)
	}
	return key, nil
}

// Text is the key in hex.
func (k Key) Text() string { return hex.EncodeToString(k.secret[:]) }

// String hides the key.
func (Key) String() string { return "(a backup key)" }

// Write saves the key for its owner alone. It fails with fs.ErrExist if path holds anything else.
func (k Key) Write(path string) error {
	f, err := atomicfile.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := fmt.Fprintln(f, k.Text()); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err != nil { // which, unlike a rename, replaces nothing
		if there, readErr := ReadKey(path); readErr != nil || *there.secret != *k.secret {
			return err
		}
	}
	return atomicfile.Sync(filepath.Dir(path))
}

// sum is a keyed hash. No two purposes give the same sums.
func (k Key) sum(purpose string, data []byte) (sum [sha256.Size]byte) {
	mac := hmac.New(sha256.New, k.secret[:])
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(data)
	mac.Sum(sum[:0])
	return sum
}

// cipherFor gives each object a key of its own, so none opens under another's name.
func (k Key) cipherFor(label string) cipher.AEAD {
	secret := k.sum("seal", []byte(label))
	block, _ := aes.NewCipher(secret[:])           // the size is right
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the block is AES
	return aead
}

// seal compresses and encrypts plain, into buffer if that is large enough.
func (k Key) seal(buffer []byte, label string, plain []byte) []byte {
	packed := compressor().EncodeAll(plain, buffer[:0])
	return k.cipherFor(label).Seal(packed[:0], nil, packed, nil)
}

var errCorrupt = errors.New("it is corrupt")

// open undoes seal, into buffer if that is large enough. It overwrites sealed.
func (k Key) open(buffer []byte, label string, sealed []byte) ([]byte, error) {
	packed, err := k.cipherFor(label).Open(sealed[:0], nil, sealed, nil)
	if err != nil {
		return nil, errCorrupt
	}
	plain, err := decompressor().DecodeAll(packed, buffer[:0])
	if err != nil {
		return nil, errCorrupt
	}
	return plain, nil
}
