package system

import (
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestTrustFindsOtherSystemsBundles(t *testing.T) {
	ours := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("ours")}))
	for name, system := range map[string]struct{ sign, bundle, link, named string }{
		"alpine":   {"etc/apk", systemBundle, "etc/ssl/cert.pem", systemBundle},
		"libressl": {"etc/apk", "etc/ssl/cert.pem", "etc/other.pem", "etc/ssl/cert.pem"},
		"fedora":   {"etc/pki/ca-trust", "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/pki/tls/certs/ca-bundle.crt", "etc/pki/tls/certs/ca-bundle.crt"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			at := func(name string) string { return filepath.Join(root, name) }
			err := errors.Join(os.MkdirAll(at(system.sign), 0o755), put(at(system.bundle), "public\n", 0o644),
				os.MkdirAll(filepath.Dir(at(system.link)), 0o755), os.Symlink(at(system.bundle), at(system.link)), trust(root, []byte(ours)))
			wantFiles(t, root, err, map[string]string{system.bundle: "public\n" + ours, system.link: "public\n" + ours, anchorFiles[system.sign]: ours})
			if env := trustEnv(root, []byte(ours)); !slices.Contains(env, "SSL_CERT_FILE="+at(system.named)) {
				t.Errorf("the environment is %q", env)
			}
			wantFiles(t, root, trust(root, nil), map[string]string{system.link: "public\n", anchorFiles[system.sign]: ""})
		})
	}
}

// Python in an image without a bundle has a list of its own, which SSL_CERT_FILE would hide.
func TestTheConnectorsAuthorityAloneMakesNoBundle(t *testing.T) {
	own := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("0\x82" + wire.ConnectorAuthority + " abc")}))
	root := t.TempDir()
	wantFiles(t, root, trust(root, []byte(own)), map[string]string{systemBundle: "", extraBundle: own, localAuthorities + "/roost-1.crt": own})
	if env := trustEnv(root, []byte(own)); !slices.Equal(env, []string{"NODE_EXTRA_CA_CERTS=" + filepath.Join(root, extraBundle)}) {
		t.Errorf("the environment is %q", env)
	}
	err := errors.Join(put(filepath.Join(root, systemBundle), "public\n", 0o644), trust(root, []byte(own)))
	wantFiles(t, root, err, map[string]string{systemBundle: "public\n" + own})
}
