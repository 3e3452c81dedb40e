package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/ingress"
)

// certificateFiles is a given certificate. It is read again when its files change.
type certificateFiles struct {
	domain config.Domain
	log    *slog.Logger

	mu      sync.Mutex
	stamp   string
	current *tls.Certificate
}

func givenCertificate(domain config.Domain, log *slog.Logger) (*tls.Config, error) {
	f := &certificateFiles{domain: domain, log: log}
	return &tls.Config{GetCertificate: f.get, NextProtos: []string{"h2", "http/1.1"}}, f.refreshLocked()
}

func (f *certificateFiles) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.refreshLocked(); err != nil {
		f.log.Warn("keeping the certificate that was read before", "error", err)
	}
	return f.current, nil
}

func (f *certificateFiles) refreshLocked() error {
	d, stamp := f.domain, ""
	for _, path := range []string{d.CertFile, d.KeyFile} {
		if info, err := os.Stat(path); err == nil { // the load reports a failure
			stamp += fmt.Sprintln(info.ModTime(), info.Size())
		}
	}
	if f.current != nil && stamp == f.stamp {
		return nil
	}
	f.stamp = stamp
	certificate, err := tls.LoadX509KeyPair(d.CertFile, d.KeyFile)
	if err != nil {
		return fmt.Errorf("read --tls-cert %s and --tls-key %s: %w", d.CertFile, d.KeyFile, err)
	}
	if leaf := certificate.Leaf; leaf.VerifyHostname(d.Name) != nil || leaf.VerifyHostname("any-machine."+d.Name) != nil {
		return fmt.Errorf("%s is for %q; it must cover %s, where browsers sign in, and *.%[3]s", d.CertFile, leaf.DNSNames, d.Name)
	}
	f.current = &certificate
	return nil
}

// automaticCertificates obtains each name's certificate at its first handshake, and
// answers the authority's challenges on the same listener.
func automaticCertificates(s config.Settings, storage certmagic.Storage, addr *net.TCPAddr, in *ingress.Ingress, log *slog.Logger) (_ *tls.Config, stop func()) {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg", EncodeDuration: zapcore.StringDurationEncoder})
	sink := zapcore.AddSync(slog.NewLogLogger(log.Handler(), slog.LevelWarn).Writer())
	logger := zap.New(zapcore.NewCore(encoder, sink, zap.WarnLevel))

	var magic *certmagic.Config
	ready := make(chan struct{})
	defer close(ready)
	cache := certmagic.NewCache(certmagic.CacheOptions{Logger: logger, GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) {
		<-ready
		return magic, nil
	}})
	magic = certmagic.New(cache, certmagic.Config{Storage: storage, Logger: logger})
	issuer := certmagic.NewACMEIssuer(magic, certmagic.ACMEIssuer{
		CA: s.Domain.ACMECA, Email: s.Domain.ACMEEmail, Agreed: true, Logger: logger,
		DisableHTTPChallenge: true, ListenHost: addr.IP.String(), AltTLSALPNPort: addr.Port,
	})
	magic.Issuers = []certmagic.Issuer{issuer}
	magic.OnDemand = &certmagic.OnDemandConfig{DecisionFunc: func(ctx context.Context, name string) error {
		return in.AllowCertificate(ctx, name, magic.Storage.Exists(ctx, certmagic.StorageKeys.SiteCert(issuer.IssuerKey(), name)))
	}}
	return &tls.Config{GetCertificate: magic.GetCertificate, NextProtos: []string{"h2", "http/1.1", acmez.ACMETLS1Protocol}}, cache.Stop
}
