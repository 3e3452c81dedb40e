package network_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/egress"
)

// interceptor claims a.test and the gateway. It joins the guest to port 7 of the
// host that its request's path names.
type interceptor struct{}

func (*interceptor) Watches(port uint16) bool { return port == 80 || port == 443 }

func (*interceptor) Claims(host string, _ uint16) bool {
	return host == "a.test" || host == network.LocalName
}

func (*interceptor) Serve(ctx context.Context, c network.Claimed) {
	reader := bufio.NewReader(c.Guest)
	request, err := http.ReadRequest(reader)
	if err != nil {
		return
	}
	dialling, dialled := context.WithCancel(ctx)
	conn, err := c.Dial(dialling, strings.TrimPrefix(request.URL.Path, "/"), 7)
	dialled()
	_, _ = fmt.Fprintf(c.Guest, "%s refused=%v.", c.Host, errors.Is(err, egress.ErrRefused))
	if err == nil {
		defer conn.Close()
		go func() { _, _ = io.Copy(conn, reader) }()
		_, _ = io.Copy(c.Guest, conn)
	}
}

func TestAnInterceptorIsHeldToThePolicy(t *testing.T) {
	g := newGuarded(t, network.Config{}, network.Spec{Interceptor: &interceptor{}})
	for _, address := range []string{publicHost + ":80", otherHost + ":7", privateHost + ":7"} {
		g.w.serve(address, echo)
	}
	via := func(address, host, path string) io.Reader {
		conn := g.dial("tcp", address+":80")
		send(t, conn, "GET /"+path+" HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
		return conn
	}
	wantAll := func(r io.Reader, want string) {
		t.Helper()
		if got, err := io.ReadAll(r); string(got) != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	g.allow("a.test", "b.test", "c.test", "inner.test")
	g.resolve("a.test")
	wantEcho(t, g.dial("tcp", publicHost+":80"), get("b.test"))
	wantAll(via(publicHost, "a.test", "inner.test"), "a.test refused=true.")
	wantAll(via(network.GatewayAddr.String(), "any.test", "d.test"), "roost.internal refused=true.")

	conn := g.dial("tcp", publicHost+":80")
	send(t, conn, "GET /c.test HTTP/1.1\r\nHost: A.test\r\n\r\n")
	wantRead(t, conn, "a.test refused=false.")
	wantEcho(t, conn, "through")
	g.wantRecord("c.test:7")
	g.allow("a.test", "b.test")
	wantAll(conn, "")

	g.allow("b.test")
	conn = g.dial("tcp", publicHost+":80")
	send(t, conn, get("a.test"))
	wantReset(t, conn)
	eventually(t, "only the unclaimed connection is left", func() bool { return g.Stats().Connections == 1 })
	if g.names.Asked("d.test") {
		t.Error("the resolver was asked for d.test")
	}
}
