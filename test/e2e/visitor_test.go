package e2e

import (
	"context"
	"crypto/tls"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/client"
)

//go:embed testdata/webapp.py
var webApp string

// webAppSaw is the answer of testdata/webapp.py.
type webAppSaw struct {
	Instance, URI string
	Count, Port   int
	Held          int
	Headers       map[string]string
}

func (b box) installWebApp() {
	b.t.Helper()
	cmd := b.shell("cat >webapp.py")
	cmd.Stdin = strings.NewReader(webApp)
	must(b.t, cmd.Run())
}

// runWebApp starts the app as a command, and waits until it listens.
func (b box) runWebApp(port int) {
	b.t.Helper()
	b.installWebApp()
	b.detach(fmt.Sprint("exec python3 webapp.py ", port))
	b.sh(fmt.Sprintf("until bash -c ': </dev/tcp/127.0.0.1/%d' 2>/dev/null; do sleep 0.1; done", port))
}

// createWebService makes the app a service, without waiting for it to listen.
func (b box) createWebService(httpPort int, args ...string) {
	b.t.Helper()
	b.installWebApp()
	definition := client.ServiceDefinition{Cmd: "python3", Args: append([]string{"webapp.py"}, args...), HTTPPort: httpPort}
	must(b.t, b.CreateService(b.ctx(), "app", definition, client.ServiceWatch{}))
}

func (b box) setURLAuth(auth client.URLAuth) {
	b.t.Helper()
	_, err := b.SetURLAuth(b.ctx(), auth)
	must(b.t, err)
}

func (b box) share(options client.ShareOptions) client.Share {
	b.t.Helper()
	share, err := b.CreateShare(b.ctx(), options)
	must(b.t, err)
	return share
}

// visitor is a client of machines' URLs, for whom every name is the server's loopback.
type visitor struct {
	t      *testing.T
	client *http.Client
	header []string // names and values, sent with every request
}

func (s *site) visitor(t *testing.T, trust *tls.Config) visitor {
	transport := &http.Transport{
		TLSClientConfig: trust.Clone(), ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return s.net.DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return visitor{t: t, client: &http.Client{Transport: transport, CheckRedirect: stay}}
}

func (v visitor) with(header ...string) visitor {
	v.header = slices.Concat(v.header, header)
	return v
}

func (v visitor) withToken(token string) visitor { return v.with("Authorization", "Bearer "+token) }

// withJar keeps cookies.
func (v visitor) withJar() visitor {
	copied := *v.client
	copied.Jar, _ = cookiejar.New(nil) // never fails
	v.client = &copied
	return v
}

// browsing loads each URL as a browser's top page.
func (v visitor) browsing() visitor {
	return v.with("Accept", "text/html", "Sec-Fetch-Site", "none", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "document")
}

func (v visitor) headers() http.Header {
	h := http.Header{}
	for pair := range slices.Chunk(v.header, 2) {
		h.Set(pair[0], pair[1])
	}
	return h
}

func (v visitor) ctx() context.Context {
	ctx, cancel := context.WithTimeout(v.t.Context(), patience)
	v.t.Cleanup(cancel)
	return ctx
}

func (v visitor) request(method, url string, body io.Reader) *http.Request {
	v.t.Helper()
	req, err := http.NewRequestWithContext(v.ctx(), method, url, body)
	must(v.t, err)
	req.Header = v.headers()
	return req
}

// webAnswer is a response whose body is closed when the test ends.
type webAnswer struct {
	t      *testing.T
	Header http.Header
	Body   io.Reader
}

func (v visitor) send(req *http.Request, status int) webAnswer {
	v.t.Helper()
	resp, err := v.client.Do(req)
	must(v.t, err)
	v.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != status {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
		v.t.Fatalf("%s %s with %q: got %s, want %d: %s", req.Method, req.URL, v.header, resp.Status, status, body)
	}
	return webAnswer{v.t, resp.Header, resp.Body}
}

func (v visitor) get(url string, status int) webAnswer {
	v.t.Helper()
	return v.send(v.request(http.MethodGet, url, nil), status)
}

func (v visitor) postForm(url, form string, status int) webAnswer {
	v.t.Helper()
	v = v.with("Content-Type", "application/x-www-form-urlencoded")
	return v.send(v.request(http.MethodPost, url, strings.NewReader(form)), status)
}

// redirect returns where a URL sends the visitor.
func (v visitor) redirect(url string) string {
	v.t.Helper()
	return v.get(url, http.StatusSeeOther).Header.Get("Location")
}

func (v visitor) see(url string) (saw webAppSaw) {
	v.t.Helper()
	must(v.t, v.decode(v.request(http.MethodGet, url, nil), &saw))
	return saw
}

// decode may be called from any goroutine.
func (v visitor) decode(req *http.Request, saw *webAppSaw) error {
	resp, err := v.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	} else if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s with %q: %s: %s", req.URL, v.header, resp.Status, body)
	}
	return json.Unmarshal(body, saw)
}

func (a webAnswer) text() string {
	a.t.Helper()
	body, err := io.ReadAll(a.Body)
	must(a.t, err)
	return string(body)
}

func (a webAnswer) has(pieces ...string) {
	a.t.Helper()
	text := a.text()
	for _, piece := range pieces {
		if !strings.Contains(text, piece) {
			a.t.Errorf("%q is missing from %s", piece, text)
		}
	}
}

// next waits for these bytes, and no more.
func (a webAnswer) next(want string) {
	a.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(a.Body, got); err != nil || string(got) != want {
		a.t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

type webSocket struct {
	visitor
	conn *websocket.Conn
}

// upgrade asks for a WebSocket, and returns it if status is 101.
func (v visitor) upgrade(url string, status int) webSocket {
	v.t.Helper()
	conn, resp, err := websocket.Dial(v.ctx(), url, &websocket.DialOptions{HTTPClient: v.client, HTTPHeader: v.headers()}) //nolint:bodyclose // Dial owns the body
	if err == nil {
		v.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	if resp == nil || resp.StatusCode != status || err != nil && status == http.StatusSwitchingProtocols {
		v.t.Fatalf("upgrade %s with %q: got %v, want %d", url, v.header, err, status)
	}
	return webSocket{v, conn}
}

func (v visitor) openSocket(url string) webSocket {
	v.t.Helper()
	socket := v.upgrade(url, http.StatusSwitchingProtocols)
	socket.wantEcho()
	return socket
}

func (w webSocket) wantEcho() {
	w.t.Helper()
	must(w.t, w.conn.Write(w.ctx(), websocket.MessageText, []byte("caw")))
	if _, got, err := w.conn.Read(w.ctx()); err != nil || string(got) != "caw" {
		w.t.Fatalf("the echo is %q, %v", got, err)
	}
}

func (w webSocket) wantCut() {
	w.t.Helper()
	ctx := w.ctx()
	if _, got, err := w.conn.Read(ctx); err == nil || ctx.Err() != nil {
		w.t.Fatalf("the WebSocket is still open: %q, %v", got, err)
	}
}
