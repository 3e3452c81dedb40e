package network

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// anchorDirs is where an administrator adds certificate authorities.
var anchorDirs = []string{
	"/usr/local/share/ca-certificates",          // Debian, Ubuntu, Alpine
	"/etc/pki/ca-trust/source/anchors",          // Fedora, Red Hat
	"/etc/pki/trust/anchors",                    // SUSE
	"/etc/ca-certificates/trust-source/anchors", // Arch
}

// HostAuthorities returns, as PEM, the certificate authorities that were added
// to those of the host's distribution. It is empty if there are none.
func HostAuthorities() ([]byte, error) { return readAuthorities(anchorDirs) }

func readAuthorities(dirs []string) ([]byte, error) {
	var found []*x509.Certificate
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var certs []*x509.Certificate
			certs, err = readCertificates(path)
			found = append(found, certs...)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	for _, dir := range dirs {
		// The slash makes the walk follow dir if it is a symbolic link.
		if err := filepath.WalkDir(dir+"/", visit); err != nil {
			return nil, fmt.Errorf("read the host's certificate authorities: %w", err)
		}
	}
	var bundle []byte
	for i, cert := range found {
		if !slices.ContainsFunc(found[:i], cert.Equal) {
			bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
		}
	}
	return bundle, nil
}

// readCertificates returns the certificates in a PEM or DER file and nothing
// else: a private key that was left beside them must not reach a guest.
func readCertificates(path string) ([]*x509.Certificate, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if certs, err := x509.ParseCertificates(data); err == nil {
		return certs, nil
	}
	var certs []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs, nil
}
