package guest

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// lentAuthorities lasts as long as the agent does.
	lentAuthorities = "/run/roost/authorities.pem"
	maxBundleBytes  = 4 << 20
)

// systemBundles are those of Debian, Alpine, Fedora and SUSE.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// LendTrust installs authorities for an agent without wire.CapabilityTrust, which knows
// nothing of connectors. It returns the variables that commands need with them.
func (c *Client) LendTrust(ctx context.Context, authorities []byte) (env []string, _ error) {
	if err := c.writeAsRoot(ctx, lentAuthorities, authorities); err != nil {
		return nil, err
	}
	env = []string{"NODE_EXTRA_CA_CERTS=" + lentAuthorities}
	for _, path := range systemBundles {
		bundle, err := c.readBundle(ctx, path)
		if err != nil {
			continue
		}
		had := len(bundle)
		for cert := range bytes.SplitAfterSeq(authorities, []byte("-----END CERTIFICATE-----\n")) {
			if !bytes.Contains(bundle, cert) {
				if !bytes.HasSuffix(bundle, []byte("\n")) {
					bundle = append(bundle, '\n')
				}
				bundle = append(bundle, cert...)
			}
		}
		if len(bundle) > had {
			err = c.writeAsRoot(ctx, path, bundle)
		}
		return append(env, "SSL_CERT_FILE="+path, "REQUESTS_CA_BUNDLE="+path, "CURL_CA_BUNDLE="+path, "PIP_CERT="+path), err
	}
	return env, nil
}

func (c *Client) readBundle(ctx context.Context, path string) ([]byte, error) {
	r, entry, err := c.ReadFile(ctx, wire.Path{Path: path, AsRoot: true})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if entry.Size > maxBundleBytes {
		return nil, errors.New("the bundle is too large")
	}
	return io.ReadAll(r)
}

func (c *Client) writeAsRoot(ctx context.Context, path string, contents []byte) error {
	_, err := c.WriteFile(ctx, wire.Write{Path: wire.Path{Path: path, AsRoot: true}, MkdirParents: true}, bytes.NewReader(contents))
	return err
}
