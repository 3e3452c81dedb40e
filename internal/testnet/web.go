package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// Authority issues certificates to test hosts.
type Authority struct {
	// PEM is its certificate, which File holds too. A server trusts it with
	// SSL_CERT_FILE=File in its environment.
	PEM  []byte
	File string

	t    T
	root tls.Certificate
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(t T) *Authority {
	t.Helper()
	a := &Authority{t: t, File: filepath.Join(t.TempDir(), "authority.pem")}
	a.root = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test hosts"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.PEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Leaf.Raw})
	if err := os.WriteFile(a.File, a.PEM, 0o600); err != nil {
		t.Fatalf("make a test certificate: %v", err)
	}
	return a
}

// Pool holds the authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.root.Leaf)
	return pool
}

// Issue returns a server's certificate for host names and addresses.
func (a *Authority) Issue(names ...string) tls.Certificate {
	a.t.Helper()
	model := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test host"}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if addr := net.ParseIP(name); addr != nil {
			model.IPAddresses = append(model.IPAddresses, addr)
		} else {
			model.DNSNames = append(model.DNSNames, name)
		}
	}
	return a.sign(model)
}

// sign has the first certificate sign itself.
func (a *Authority) sign(model *x509.Certificate) tls.Certificate {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		a.t.Fatalf("make a test certificate: %v", err)
	}
	model.NotBefore, model.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	issuer := a.root
	if issuer.Leaf == nil {
		issuer = tls.Certificate{Leaf: model, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, model, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		a.t.Fatalf("make a test certificate: %v", err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		a.t.Fatalf("make a test certificate: %v", err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// ServeHTTP serves plain HTTP on a test host, at an address as Listen takes it.
func (n *Net) ServeHTTP(address string, handler http.Handler) {
	n.t.Helper()
	listener, server := n.Listen(address), n.webServer(handler)
	go func() { _ = server.Serve(listener) }()
}

// ServeHTTPS serves HTTP/1.1 and HTTP/2 over TLS on a test host.
func (n *Net) ServeHTTPS(address string, certificate tls.Certificate, handler http.Handler) {
	n.t.Helper()
	listener, server := n.Listen(address), n.webServer(handler)
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	go func() { _ = server.ServeTLS(listener, "", "") }()
}

func (n *Net) webServer(handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	n.t.Cleanup(func() { _ = server.Close() })
	return server
}
