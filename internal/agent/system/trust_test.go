package system

import (
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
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
				os.MkdirAll(filepath.Dir(at(system.link)), 0o755), os.Symlink(at(system.bundle), at(system.link)), trust(root, authorities{host: ours}))
			wantFiles(t, root, err, map[string]string{system.bundle: "public\n" + ours, system.link: "public\n" + ours, anchorFiles[system.sign]: ours})
			if env := trustEnv(root, authorities{host: ours}); !slices.Contains(env, "SSL_CERT_FILE="+at(system.named)) {
				t.Errorf("the environment is %q", env)
			}
			wantFiles(t, root, trust(root, authorities{}), map[string]string{system.link: "public\n", anchorFiles[system.sign]: ""})
		})
	}
}

// Python in an image without a bundle has a list of its own, which SSL_CERT_FILE would hide.
func TestTheConnectorsAuthorityAloneMakesNoBundle(t *testing.T) {
	own := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("own")}))
	root := t.TempDir()
	wantFiles(t, root, trust(root, authorities{connectors: own, admitted: true}), map[string]string{systemBundle: "", extraBundle: own, localAuthorities + "/roost-1.crt": own})
	if env := trustEnv(root, authorities{connectors: own, admitted: true}); !slices.Equal(env, []string{"NODE_EXTRA_CA_CERTS=" + filepath.Join(root, extraBundle)}) {
		t.Errorf("the environment is %q", env)
	}
	err := errors.Join(put(filepath.Join(root, systemBundle), "public\n", 0o644), trust(root, authorities{connectors: own, admitted: true}))
	wantFiles(t, root, err, map[string]string{systemBundle: "public\n" + own})
}

// REQUESTS_CA_BUNDLE would hide an image's CURL_CA_BUNDLE, and PIP_CERT the cert in its pip.conf.
func TestOnlyAConnectorOverridesTheListsOfPrograms(t *testing.T) {
	a := authorities{connectors: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("own")}))}
	root := t.TempDir()
	err := errors.Join(put(filepath.Join(root, systemBundle), "public\n", 0o644), trust(root, a))
	wantFiles(t, root, err, map[string]string{systemBundle: "public\n" + a.connectors, extraBundle: a.connectors, sudoRules: ""})
	if env := trustEnv(root, a); !slices.Equal(env, []string{"NODE_EXTRA_CA_CERTS=" + filepath.Join(root, extraBundle)}) {
		t.Errorf("without a connector, the environment is %q", env)
	}

	a.admitted = true
	err = errors.Join(put(filepath.Join(root, systemBundle), "replaced\n", 0o644), trust(root, a))
	wantFiles(t, root, err, map[string]string{systemBundle: "replaced\n" + a.connectors})
	if env := trustEnv(root, a); !slices.Contains(env, "PIP_CERT="+filepath.Join(root, systemBundle)) || !exists(filepath.Join(root, sudoRules)) {
		t.Errorf("with a connector, the environment is %q, or sudo does not keep it", env)
	}
}
