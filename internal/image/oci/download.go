package oci

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/roostvm/roost/internal/fault"
)

const (
	maxRetries = 4
	// firstRetry is the wait before the first, and each later one is twice as long.
	firstRetry = 200 * time.Millisecond
)

// download reads from a registry, and goes on where a connection broke.
type download struct {
	ctx      context.Context
	registry *Registry
	path     string

	body    io.ReadCloser
	offset  int64
	retries int
}

func (r *Registry) download(ctx context.Context, path string) io.ReadCloser {
	return &download{ctx: ctx, registry: r, path: path}
}

func (d *download) Read(p []byte) (int, error) {
	for {
		n, err := d.try(p)
		if d.offset += int64(n); err == nil || errors.Is(err, io.EOF) {
			return n, err
		}
		d.Close()
		if n > 0 {
			return n, nil
		}
		if d.retries == maxRetries || !mayPass(err) {
			return 0, d.registry.explain(d.ctx, err)
		}
		select {
		case <-time.After(firstRetry << d.retries):
			d.retries++
		case <-d.ctx.Done():
			return 0, d.ctx.Err()
		}
	}
}

func (d *download) try(p []byte) (_ int, err error) {
	if d.body == nil {
		if d.body, err = d.registry.get(d.ctx, d.path, d.offset); errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	return d.body.Read(p)
}

func (d *download) Close() error {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
	return nil
}

// mayPass reports whether another try could end differently.
func mayPass(err error) bool {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return e.StatusCode >= http.StatusInternalServerError
	}
	_, refused := errors.AsType[*fault.Error](err)
	return !refused
}

// explain turns a failed request into an error for the user. It is always a fault,
// which is not logged, and it holds no URL, which may be signed.
func (r *Registry) explain(ctx context.Context, err error) error {
	host := r.ref.Context().RegistryStr()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return r.explainAnswer(e)
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Invalid, "the certificate of %s is not trusted (%s); add its authority to those of the server's host, and restart the server",
			host, printable(e.Err.Error()))
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if (notTLS || errors.Is(err, http.ErrSchemeMismatch)) && !r.link.plainAnywhere && !r.link.plainOnLoopback {
		return errPlainHTTP(host)
	}
	// The library tries HTTP for a private address by itself, and is refused.
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return f
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok && r.remote.Confined != nil {
		err = &net.DNSError{Err: "the name does not resolve", Name: e.Name} // without the host's name server
	}
	cause, _, _ := strings.Cut(err.Error(), "\n") // an answer's body may follow
	return fault.New(fault.Unavailable, "the server cannot pull from %s: %s", host, printable(cause))
}

func (r *Registry) explainAnswer(e *transport.Error) error {
	host, said := r.ref.Context().RegistryStr(), ""
	if len(e.Errors) > 0 && e.Errors[0].Message != "" {
		said = " (" + printable(e.Errors[0].Message) + ")"
	}
	switch denied := e.StatusCode == http.StatusUnauthorized || e.StatusCode == http.StatusForbidden; {
	// Not Unauthorized, which is about roost's own token.
	case denied && r.remote.Credentials == Credentials{}:
		return fault.New(fault.Forbidden, "%s refuses %s without credentials%s; check the name, then use docker login, or --username and --password-stdin",
			host, r.ref.Context().RepositoryStr(), said)
	case denied:
		return fault.New(fault.Forbidden, "%s refuses these credentials for %s%s; check them, and the name", host, r.ref.Context().RepositoryStr(), said)
	case e.StatusCode == http.StatusNotFound:
		return fault.New(fault.NotFound, "the registry does not have %s%s; check the name and the tag", r.ref.Name(), said)
	case e.StatusCode == http.StatusTooManyRequests:
		return fault.New(fault.Unavailable, "%s limits the rate of pulls%s; sign in, or try again later", host, said)
	}
	return fault.New(fault.Unavailable, "%s answered %d %s%s", host, e.StatusCode, http.StatusText(e.StatusCode), said)
}
