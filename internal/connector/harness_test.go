package connector

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	org = store.DefaultOrg
	// key has characters that each encoding spells in its own way.
	key      = "s3cr3t/Key+0123456789=z"
	api      = "https://api.example.com"
	patience = time.Minute
)

// rig is a service between one machine and one upstream, which answers for every name.
type rig struct {
	*testing.T
	*Service
	dir      string
	upstream *httptest.Server
	self     atomic.Pointer[Machine]
	guest    network.Interceptor
	client   *http.Client
	front    net.Listener
	serving  sync.WaitGroup

	mu      sync.Mutex
	handler http.HandlerFunc
	seen    []*http.Request
}

func newRig(t *testing.T, h2 bool) *rig {
	t.Helper()
	r := &rig{T: t, dir: t.TempDir(), handler: func(http.ResponseWriter, *http.Request) {}}
	ca := testnet.NewAuthority(t)
	r.upstream = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, req.Clone(context.Background()))
		handler := r.handler
		r.mu.Unlock()
		handler(w, req)
	}))
	r.upstream.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(
		"api.example.com", "other.example.com", "auth.example.com", "github.com", "api.github.com", "api.anthropic.com", "api.openai.com", "slack.com")}}
	r.upstream.EnableHTTP2, r.upstream.Config.ErrorLog = h2, quiet
	r.upstream.StartTLS()
	t.Cleanup(r.upstream.Close)

	db, err := store.Open(t.Context(), filepath.Join(r.dir, "db"))
	r.must(err)
	logFile, err := os.Create(filepath.Join(r.dir, "log"))
	r.must(err)
	log := slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	cfg := Config{
		Store: db, Secrets: secret.At(filepath.Join(r.dir, "secret.key")), Journal: journal.Open(db, log), Roots: ca.Pool(), Log: log,
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) { return r.dialUpstream(ctx, "", 0) },
	}
	r.front, err = net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	t.Cleanup(func() {
		r.serving.Wait()
		for _, c := range []io.Closer{r.front, r.Service, cfg.Journal, db, logFile} {
			r.must(c.Close())
		}
		r.wantNowhere(key)
	})
	r.self.Store(&Machine{Org: org, Name: "web", Labels: []string{"ci"}})
	r.open(cfg)

	roots := ca.Pool()
	roots.AppendCertsFromPEM(r.Authority())
	transport := &http.Transport{
		DialContext: r.dialAsGuest, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: h2,
		DisableCompression: true, ExpectContinueTimeout: patience,
	}
	t.Cleanup(transport.CloseIdleConnections)
	r.client = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return r
}

// onBoth runs a test over HTTP/1.1 and HTTP/2.
func onBoth(t *testing.T, test func(*rig)) {
	for name, h2 := range map[string]bool{"h1": false, "h2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, h2))
		})
	}
}

// open starts a service, as a server does on the same records.
func (r *rig) open(cfg Config) {
	r.Helper()
	var err error
	r.Service, err = Open(r.Context(), cfg)
	r.must(err)
	r.guest = r.Interceptor(org, func() Machine { return *r.self.Load() })
	if r.client != nil {
		r.client.CloseIdleConnections()
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// wantNowhere searches the database and the log.
func (r *rig) wantNowhere(secret string) {
	r.Helper()
	files, _ := filepath.Glob(filepath.Join(r.dir, "*"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if r.must(err); newMask(secret, "").hide(text) {
			r.Errorf("%s holds the secret %q", filepath.Base(file), secret)
		}
	}
}

func (r *rig) dialUpstream(ctx context.Context, _ string, _ uint16) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", r.upstream.Listener.Addr().String())
}

// dialAsGuest does what a machine's gateway does.
func (r *rig) dialAsGuest(ctx context.Context, _, hostPort string) (net.Conn, error) {
	to, _ := parseAddress(hostPort)
	if to.host != network.LocalName && !r.guest.Watches(to.port) || !r.guest.Claims(to.host, to.port) {
		return r.dialUpstream(ctx, to.host, to.port)
	}
	return r.connect(to, to.port != httpPort)
}

func (r *rig) connect(to address, secure bool) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	near, err := net.Dial("tcp", r.front.Addr().String())
	if err != nil {
		return nil, err
	}
	far, err := r.front.Accept()
	if guest := r.guest; err == nil {
		r.serving.Go(func() {
			guest.Serve(r.Context(), network.Claimed{Guest: far, Host: to.host, Port: to.port, TLS: secure, Dial: r.dialUpstream})
		})
	}
	return near, err
}

func (r *rig) roots() *x509.CertPool {
	return r.client.Transport.(*http.Transport).TLSClientConfig.RootCAs
}

func (r *rig) handle(h http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = h
}

// arrived returns the requests that the upstream has had since the last call.
func (r *rig) arrived() []*http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.seen
	r.seen = nil
	return seen
}

// add creates a connector, by default for api, with key, and for every machine.
func (r *rig) add(o Options) Connector {
	r.Helper()
	if o.Provider == "" && o.BaseURL == "" {
		o.BaseURL = api
	}
	if o.Secrets == (Secrets{}) {
		o.Key = key
	}
	o.Policy.AllowAll = o.Policy.NamePrefix == "" && o.Policy.Labels == nil
	c, err := r.Create(r.Context(), org, o)
	r.must(err)
	return c
}

// request takes a line such as "GET https://host/path", and headers such as "Name: value".
func (r *rig) request(line string, body io.Reader, headers ...string) *http.Request {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	r.Cleanup(cancel)
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(ctx, method, target, body)
	r.must(err)
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		if req.Header[name] = []string{value}; name == "Host" {
			req.Host = value
		}
	}
	return req
}

// reply is a response that has been read.
type reply struct {
	StatusCode      int
	Header, Trailer http.Header
	text            string
}

func (r *rig) send(req *http.Request) reply {
	r.Helper()
	resp, err := r.client.Do(req)
	r.must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	r.must(err)
	return reply{resp.StatusCode, resp.Header, resp.Trailer, string(text)}
}

func (r *rig) do(line string, headers ...string) reply {
	r.Helper()
	return r.send(r.request(line, nil, headers...))
}

// passes returns the request as the upstream got it.
func (r *rig) passes(line string, headers ...string) *http.Request {
	r.Helper()
	r.arrived()
	got, seen := r.do(line, headers...), r.arrived()
	if got.StatusCode != http.StatusOK || len(seen) != 1 {
		r.Fatalf("%s %q: status %d after %d requests upstream: %s", line, headers, got.StatusCode, len(seen), got.text)
	}
	return seen[0]
}

func (r *rig) wantAuthorization(want, line string, headers ...string) {
	r.Helper()
	if got := r.passes(line, headers...).Header.Get("Authorization"); got != want {
		r.Errorf("%s %q: the upstream got %q, want %q", line, headers, got, want)
	}
}

func (r *rig) wantRefused(status int, words, line string, headers ...string) {
	r.Helper()
	r.arrived()
	if got, seen := r.do(line, headers...), r.arrived(); got.StatusCode != status || !strings.Contains(got.text, words) || len(seen) > 0 {
		r.Errorf("%s %q: status %d after %d requests upstream, want %d with %q: %s", line, headers, got.StatusCode, len(seen), status, words, got.text)
	}
}
