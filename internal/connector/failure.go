package connector

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/roostvm/roost/internal/fault"
)

// dialError is a failure to connect, which nothing of a request or an answer is in.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// describe words the failure of an exchange without net/http's text, which can quote
// a URL or what the upstream sent.
func describe(err error) string {
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("its certificate is not trusted (%.200q)", e.Err)
	}
	if e, ok := errors.AsType[dialError](err); ok {
		return "it cannot be reached (" + cause(e.error) + ")"
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
		return "it cannot be reached (" + cause(e) + ")"
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return "it did not answer in time"
	}
	return "it closed the connection, or its answer was malformed"
}

// cause leaves out the host's own addresses, and those of its name servers.
func cause(err error) string {
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return "no address for " + e.Name
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		err = e.Err
	}
	return err.Error()
}

// explain words an error for those who must see nothing of the host.
func explain(err error) string {
	if fault.KindOf(err) == fault.Internal {
		return "the server failed; its log has the cause"
	}
	return err.Error()
}
