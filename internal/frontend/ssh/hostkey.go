package ssh

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/atomicfile"
)

// LoadHostKey reads the host key, and makes one if nothing is at the path. It replaces
// nothing, since every client would take a new key for an attack.
func LoadHostKey(path string) (_ gossh.Signer, made bool, _ error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := makeHostKey(path); err != nil {
			return nil, false, fmt.Errorf("make the SSH host key: %w", err)
		}
		made = true
	}
	var key gossh.Signer
	text, err := os.ReadFile(path)
	if err == nil {
		key, err = gossh.ParsePrivateKey(text)
	}
	if err != nil {
		return nil, false, fmt.Errorf("read the SSH host key in %s: %w; restore it from a backup, or delete it for a new key, of which every client will warn", path, err)
	}
	return key, made, nil
}

func makeHostKey(path string) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := gossh.MarshalPrivateKey(key, "roost")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, pem.EncodeToMemory(block), 0o600)
}
