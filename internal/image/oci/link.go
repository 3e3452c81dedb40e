package oci

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

const (
	dialTimeout = 30 * time.Second
	// stallTimeout bounds the wait for an answer, and for each next byte of it.
	stallTimeout = time.Minute
)

var errStalled = errors.New("the registry stopped sending")

// link carries every request of a pull, so its rules also hold wherever a registry
// redirects to and gets its tokens from.
type link struct {
	*http.Transport
	plainAnywhere, plainOnLoopback bool
	stall                          time.Duration
	// untrusted is a certificate's flaw, which a second try in plain HTTP would hide.
	untrusted atomic.Pointer[tls.CertificateVerificationError]
	// refused is set by an errConfined, which such a try would hide too.
	refused atomic.Bool
}

func newLink(registry string, remote Remote) *link {
	dialer := &net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error { return checkAddress(address) }}
	proxy := http.ProxyFromEnvironment
	if remote.Confined != nil {
		// A proxy would connect where the dialer cannot see, with the host's credentials.
		dialer, proxy = confine(*remote.Confined), nil
	}
	return &link{
		Transport: &http.Transport{
			Proxy:                  proxy,
			DialContext:            dialer.DialContext,
			TLSHandshakeTimeout:    dialTimeout,
			ResponseHeaderTimeout:  stallTimeout,
			MaxResponseHeaderBytes: 1 << 20,
			DisableCompression:     true, // digests are of the bytes as they are stored
		},
		plainAnywhere:   remote.PlainHTTP,
		plainOnLoopback: isLoopback(&url.URL{Host: registry}),
		stall:           stallTimeout,
	}
}

// errConfined names no address, which may be what a private name stands for.
var errConfined = fault.New(fault.Forbidden, "the registry, or a place that it sent the pull to, is at an address that machines may not reach; "+
	"ask the server's operator to pull the image or to open the address with --allow-private, or use roost image import")

// confine turns a dialer's refusals into a fault, which is not tried again.
func confine(dialer net.Dialer) *net.Dialer {
	if judge := dialer.Control; judge != nil {
		dialer.Control = func(network, address string, conn syscall.RawConn) error {
			if judge(network, address, conn) != nil {
				return errConfined
			}
			return nil
		}
	}
	return &dialer
}

func isLoopback(u *url.URL) bool {
	addr, err := netip.ParseAddr(u.Hostname())
	return err == nil && addr.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// checkAddress refuses link-local addresses, where clouds hand out the host's credentials.
func checkAddress(address string) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return refuseLinkLocal(to.Addr())
}

func refuseLinkLocal(addr netip.Addr) error {
	if addr.Unmap().IsLinkLocalUnicast() {
		return fault.New(fault.Forbidden, "the server does not pull from the link-local address %s", addr)
	}
	return nil
}

func (l *link) checkURL(u *url.URL) error {
	// With a proxy, the dialer sees only the proxy's address.
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		if err := refuseLinkLocal(addr); err != nil {
			return err
		}
	}
	if u.Scheme == "https" || l.plainAnywhere || l.plainOnLoopback && isLoopback(u) {
		return nil
	}
	return errPlainHTTP(u.Host)
}

func errPlainHTTP(host string) error {
	return fault.New(fault.Invalid, "%s speaks plain HTTP, which others on the network can read and alter; to allow that, pull with --plain-http", printable(host))
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := l.checkURL(request.URL); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	response, err := l.Transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		if flaw, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			l.untrusted.Store(flaw)
		} else if errors.Is(err, errConfined) {
			l.refused.Store(true)
		}
		return nil, err
	}
	watch := time.AfterFunc(l.stall, func() { cancel(errStalled) })
	watch.Stop()
	response.Body = &watchedBody{ReadCloser: response.Body, watch: watch, stall: l.stall, cancel: cancel}
	return response, nil
}

// watchedBody fails a read that waits for too long.
type watchedBody struct {
	io.ReadCloser
	watch  *time.Timer
	stall  time.Duration
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watch.Reset(b.stall)
	defer b.watch.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
