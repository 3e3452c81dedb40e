package connector

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	authorityName  = "roost connectors"
	authorityYears = 30
	leafLife       = 30 * 24 * time.Hour
	// clockSlack is for a guest whose clock is wrong.
	clockSlack = 24 * time.Hour
	// maxLeaves bounds those that are kept, since under a wildcard a guest picks the names.
	maxLeaves = 1024
)

// authority signs the certificates that guests see for connectors' hosts.
type authority struct {
	pem  []byte
	cert *x509.Certificate
	key  *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// openAuthority makes a new one if no key opens, so that a lost secret.key costs
// the secrets and nothing more. Guests take it as they wake.
func openAuthority(ctx context.Context, cfg Config) (*authority, error) {
	unlock, err := cfg.Store.Lock(ctx, "connector authority") // or nodes that start together would each make one
	if err != nil {
		return nil, err
	}
	defer unlock()
	rows, err := cfg.Store.Read.ConnectorAuthorities(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		key, err := cfg.Secrets.Open(row.ID, row.SealedKey)
		if err == nil {
			return parseAuthority([]byte(row.Certificate), key)
		} else if fault.KindOf(err) != fault.Conflict {
			return nil, err
		}
	}
	if len(rows) > 0 {
		cfg.Log.Warn("no key in secret.key opens the connectors' certificate authority, so a new one is made; restore the file, or set each connector's secret again")
	}
	id := strings.ToLower(rand.Text()[:8])
	certificate, key, err := makeAuthority(id)
	if err != nil {
		return nil, err
	}
	row := store.InsertConnectorAuthorityParams{ID: "authority_" + id, Certificate: string(certificate), CreatedAt: time.Now().UnixMilli()}
	if row.SealedKey, err = cfg.Secrets.Seal(row.ID, key); err != nil {
		return nil, err
	}
	if err := cfg.Store.Write(ctx, func(q *store.Queries) error { return q.InsertConnectorAuthority(ctx, row) }); err != nil {
		return nil, err
	}
	return parseAuthority(certificate, key)
}

func makeAuthority(id string) (certificate, keyDER []byte, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: authorityName + " " + id},
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err = x509.MarshalECPrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyDER, err
}

func parseAuthority(certificate, keyDER []byte) (*authority, error) {
	block, _ := pem.Decode(certificate)
	if block == nil {
		return nil, errors.New("its certificate is not PEM")
	}
	cert, certErr := x509.ParseCertificate(block.Bytes)
	key, keyErr := x509.ParseECPrivateKey(keyDER)
	return &authority{pem: certificate, cert: cert, key: key, leaves: map[string]*tls.Certificate{}}, errors.Join(certErr, keyErr)
}

// leaf returns a certificate for one host alone, so that no client sends another
// host's requests over the same connection.
func (a *authority) leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := func(_ string, c *tls.Certificate) bool { return time.Until(c.Leaf.NotAfter) < leafLife/2 }
	if c := a.leaves[host]; c != nil && !old(host, c) {
		return c, nil
	}
	if maps.DeleteFunc(a.leaves, old); len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{authorityName}}, DNSNames: []string{host},
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().Add(leafLife),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	return a.leaves[host], nil
}
