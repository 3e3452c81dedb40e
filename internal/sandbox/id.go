package sandbox

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// An id is the letter that a machine's name needs, 70 random bits, and a checksum.
const (
	idStart      = "s"
	randomLength = 14
	sumLength    = 6
)

func newID() string { return withSum(idStart + strings.ToLower(rand.Text()[:randomLength])) }

func withSum(stem string) string {
	sum := sha256.Sum256([]byte(stem))
	return stem + hex.EncodeToString(sum[:sumLength/2])
}

// IsID reports whether name has the form of a sandbox's id, which no name has by accident.
func IsID(name string) bool {
	const stem = len(idStart) + randomLength
	return len(name) == stem+sumLength && strings.HasPrefix(name, idStart) && name == withSum(name[:stem])
}
