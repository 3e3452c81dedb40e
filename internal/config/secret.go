package config

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSecretBytes = 16 << 10

// ReadSecret reads text that holds one secret and nothing else. An error goes on
// from the name of the source, and quotes none of it.
func ReadSecret(r io.Reader) (string, error) {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxSecretBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	switch secret := strings.TrimSpace(string(data)); {
	case secret == "":
		return "", errors.New("is empty")
	case len(secret) > maxSecretBytes/4 || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("must hold one word of ASCII, and nothing else")
	default:
		return secret, nil
	}
}
