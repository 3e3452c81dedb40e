package objects

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
)

const (
	// defaultSilence is how long a connection may move no byte. There is no limit on a
	// whole request, so a slow store is waited for and a dead one is not.
	defaultSilence = 30 * time.Second
	tries          = 4
	firstPause     = 100 * time.Millisecond
	// maxUnsent keeps a write from ending long before its bytes have left the host.
	maxUnsent = 128 << 10
)

func newTransport(silence time.Duration) *http.Transport {
	dialer := net.Dialer{Timeout: silence / 2, Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // it works without
		})
	}}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, silence}, nil
		},
		MaxIdleConnsPerHost: 32, IdleConnTimeout: silence / 2, DisableCompression: true,
	}
}

// watchedConn fails once no byte has moved either way for some time.
type watchedConn struct {
	net.Conn
	silence time.Duration
}

func (c watchedConn) extend() { _ = c.SetDeadline(time.Now().Add(c.silence)) } // fails only when closed

func (c watchedConn) Read(p []byte) (int, error) {
	c.extend()
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	c.extend()
	defer c.extend()
	return c.Conn.Write(p)
}

// try repeats a request whose failure may pass, and explains the last one.
func (b *Bucket) try(ctx context.Context, request func() error) error {
	for n, pause := 1, firstPause; ; n, pause = n+1, pause*2 {
		switch err := request(); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case n == tries || !mayPass(err):
			return b.explain(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func mayPass(err error) bool {
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return answer.StatusCode >= http.StatusInternalServerError && answer.StatusCode != http.StatusNotImplemented ||
			answer.StatusCode == http.StatusTooManyRequests || answer.Code == "RequestTimeout" || answer.Code == "ConditionalRequestConflict"
	}
	return !timedOut(err)
}

func timedOut(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Timeout()
}

func (b *Bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	failed := func(format string, args ...any) error {
		return fault.New(fault.Unavailable, "the object store %s %s", b, fmt.Sprintf(format, args...))
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isUntrusted:
		return failed("has a certificate that this host refuses (%v); correct the URL's host, or add the authority to the host's own or to SSL_CERT_FILE", untrusted.Err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return failed("does not speak TLS; turn that on, or begin the URL with http://")
	case timedOut(err):
		return failed("does not answer; check that it runs, and the network on the way to it")
	case !answered:
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err
		}
		return failed("cannot be reached: %v; check the URL, and that the store runs", err)
	case answer.Code == "NoSuchKey":
		return ErrNotFound
	case answer.StatusCode == http.StatusPreconditionFailed:
		return ErrExists
	case answer.StatusCode == http.StatusNotImplemented:
		return fmt.Errorf("%w: %w", failed("lacks a part of S3; upgrade it, or use another"), errors.ErrUnsupported)
	case answer.Code == "NoSuchBucket":
		return failed("has no bucket %q; create it, or correct the URL", b.where.Bucket)
	case answer.Code == "RequestTimeTooSkewed":
		return failed("disagrees with this host about the time; set the clocks")
	case answer.Code == "AuthorizationHeaderMalformed" || answer.StatusCode == http.StatusMovedPermanently:
		return failed("has the bucket in another region; correct ?region= in the URL (it says %q)", answer.Region)
	case answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized || answer.Code == "ExpiredToken":
		// Its message may quote the request, with a session's token.
		return failed("refuses the credentials (%s); check the key and the secret, and that they may get, put, list and delete in the bucket", answer.Code)
	}
	return failed("failed with status %d: %.100q; check the URL, and the store's own log", answer.StatusCode, answer.Code)
}
