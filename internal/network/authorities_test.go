package network

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func newAuthority(t *testing.T) (der, certPEM, keyPEM []byte) {
	t.Helper()
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, public, key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return der, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}

func TestAuthoritiesAreCertificatesOnly(t *testing.T) {
	_, first, key := newAuthority(t)
	der, second, _ := newAuthority(t)
	dir := t.TempDir()
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "a.crt"), slices.Concat(key, first), 0o600),
		os.Symlink("a.crt", filepath.Join(dir, "again.crt")),
		os.Symlink("absent", filepath.Join(dir, "dangling.crt")),
		os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("no certificate"), 0o600),
		os.Mkdir(filepath.Join(dir, "site"), 0o700),
		os.WriteFile(filepath.Join(dir, "site", "b.der"), der, 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	got, err := readAuthorities([]string{filepath.Join(dir, "absent"), dir})
	if want := slices.Concat(first, second); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
}
