package sprites

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
)

// gated is a handler behind the gate, on a server with TLS.
type gated struct {
	*testing.T
	server *httptest.Server
	secret string
	revoke func()
	// returned gets a value when a request is over.
	returned chan struct{}
}

func newGated(t *testing.T, tokens *auth.Tokens, admin string, major int, h handler) gated {
	operator, err := tokens.Check(t.Context(), admin)
	must(t, err)
	token, secret, err := tokens.Issue(t.Context(), operator, auth.TokenOptions{Name: "test"})
	must(t, err)
	g := gated{T: t, secret: secret, returned: make(chan struct{}, 1)}
	g.revoke = func() { must(t, tokens.Revoke(t.Context(), operator, token.TokenID)) }
	a := &api{Config: Config{Tokens: tokens, Log: slog.Default()}}
	served := a.serve(a.admitted(route{http.MethodGet, "/", auth.Read, h}))
	g.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { g.returned <- struct{}{} }()
		if r.ProtoMajor != major {
			t.Errorf("the request came by %s", r.Proto)
		}
		served.ServeHTTP(w, r)
	}))
	g.server.EnableHTTP2 = major == 2
	g.server.StartTLS()
	t.Cleanup(g.server.Close)
	return g
}

func (g gated) get() *http.Response {
	req, err := http.NewRequestWithContext(g.Context(), http.MethodGet, g.server.URL, nil)
	must(g.T, err)
	req.Header.Set("Authorization", "Bearer "+g.secret)
	resp, err := g.server.Client().Do(req)
	must(g.T, err)
	return resp
}

func TestRequestsAreCutInEachProtocol(t *testing.T) {
	tokens, admin := openAccounts(t)
	for major := 1; major <= 2; major++ {
		t.Run(fmt.Sprint(major, "/a stream that renews its deadline, to a client that does not read"), func(t *testing.T) {
			g := newGated(t, tokens, admin, major, func(w http.ResponseWriter, r request) (err error) {
				control := http.NewResponseController(w)
				_ = control.Flush()
				<-r.Context().Done()
				for chunk := make([]byte, 1<<16); err == nil; _, err = w.Write(chunk) {
					_ = control.SetWriteDeadline(time.Time{})
				}
				return nil
			})
			resp := g.get()
			defer resp.Body.Close()
			g.revoke()
			select {
			case <-g.returned:
			case <-time.After(time.Minute):
				t.Fatal("the handler goes on")
			}
			if _, err := io.Copy(io.Discard, resp.Body); err == nil {
				t.Error("the stream ended as if it were whole")
			}
		})
		t.Run(fmt.Sprint(major, "/a request that has no answer yet"), func(t *testing.T) {
			g := newGated(t, tokens, admin, major, func(w http.ResponseWriter, r request) error {
				if err := tokens.Revoke(r.Context(), r.principal, r.principal.TokenID); err != nil {
					return err
				}
				<-r.Context().Done()
				_ = http.NewResponseController(w).SetWriteDeadline(time.Now())
				return r.Context().Err()
			})
			resp := g.get()
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusUnauthorized {
				t.Errorf("got %s", resp.Status)
			}
		})
		t.Run(fmt.Sprint(major, "/a deadline after the handler's return"), func(t *testing.T) {
			late := make(chan *http.ResponseController, 1)
			resp := newGated(t, tokens, admin, major, func(w http.ResponseWriter, _ request) error {
				late <- http.NewResponseController(w)
				return nil
			}).get()
			defer resp.Body.Close()
			must(t, (<-late).SetWriteDeadline(time.Now()))
		})
	}
}
