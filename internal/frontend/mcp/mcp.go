// Package mcp serves the Model Context Protocol: tools with which an agent works in
// machines. docs/mcp.md describes them.
//
// Each request stands alone, and each tool works through the REST API as the holder
// of the request's token.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

// Path is where the protocol is served.
const Path = "/mcp"

const (
	// callLimit bounds a request, whatever its machine does.
	callLimit = maxWait + 5*time.Minute
	// keepalivePeriod keeps a proxy from cutting a call that waits.
	keepalivePeriod = 15 * time.Second
)

// Tokens tells who is calling. The server's also knows the access tokens of OAuth grants.
type Tokens interface {
	Check(ctx context.Context, token string) (auth.Principal, error)
	In(p auth.Principal, org string) (auth.Principal, error)
}

// Config is what a Handler serves.
type Config struct {
	Tokens Tokens
	// API returns a client that acts as the caller: see relay.Relay.Client.
	API     func(relay.Caller) *client.Client
	Version string // of roost
	// Challenge returns the WWW-Authenticate header for a request that has no token or,
	// with refused set, a bad one. Nil stands for a plain "Bearer".
	Challenge func(r *http.Request, refused bool) string
	// Stopping is closed when the server begins to shut down.
	Stopping <-chan struct{}
	Log      *slog.Logger // nil means slog.Default
}

// Handler serves Path.
type Handler struct {
	config   Config
	origins  *http.CrossOriginProtection
	server   *sdk.Server
	protocol http.Handler
	writers  turns
	loads    loads
}

// New returns a Handler.
func New(config Config) *Handler {
	if config.Challenge == nil {
		config.Challenge = func(*http.Request, bool) string { return "Bearer" }
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	server := sdk.NewServer(&sdk.Implementation{Name: "roost", Version: config.Version}, &sdk.ServerOptions{
		Instructions: instructions,
		// The tools never change, so no client need hold a request open to hear of it.
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	h := &Handler{
		config: config, origins: http.NewCrossOriginProtection(), server: server,
		writers: turns{busy: map[[2]string]chan struct{}{}}, loads: loads{byToken: map[string]int{}},
		protocol: sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
			Stateless: true, MaxRequestBodyBytes: maxBody, StreamKeepAlive: keepalivePeriod,
			// That protection refuses all that a reverse proxy on loopback passes on. A page
			// that has rebound its name to this host has no token.
			DisableLocalhostProtection: true,
		}),
	}
	h.addMachineTools()
	h.addExecTools()
	h.addCodeTools()
	h.addFileTools()
	h.addCheckpointTools()
	h.addServiceTools()
	h.addPolicyTools()
	h.addURLTools()
	return h
}

// Before returns a handler that gives next all that is not for Path.
func (h *Handler) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.TrimSuffix(r.URL.Path, "/") == Path {
			h.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// exchange is the HTTP request that carries a call.
type exchange struct {
	caller relay.Caller
	// connected ends when the client hangs up. The SDK hides that from a tool.
	connected context.Context
}

type exchangeKey struct{}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if h.origins.Check(r) != nil {
		refuse(w, fault.New(fault.Forbidden, "a page of another origin may not use MCP here; connect from a program"))
		return
	}
	p, err := h.authenticate(w, r)
	if err != nil {
		refuse(w, err)
		return
	}
	l := &load{loads: &h.loads, token: p.TokenID}
	defer l.release()
	body, err := readBody(w, r, l)
	if err != nil {
		refuse(w, err)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), callLimit)
	defer cancel()
	r = r.WithContext(context.WithValue(ctx, exchangeKey{}, exchange{caller: relay.CallerAt(r, p, journal.ViaMCP), connected: ctx}))
	r.Body = body
	h.protocol.ServeHTTP(w, r)
}

func (h *Handler) authenticate(w http.ResponseWriter, r *http.Request) (auth.Principal, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		w.Header().Set("WWW-Authenticate", h.config.Challenge(r, false))
		return auth.Principal{}, fault.New(fault.Unauthorized, "this request needs a token, sent as the header Authorization: Bearer TOKEN")
	}
	p, err := h.config.Tokens.Check(r.Context(), token)
	if err != nil {
		w.Header().Set("WWW-Authenticate", h.config.Challenge(r, true))
		return p, err
	}
	return h.config.Tokens.In(p, r.Header.Get("Roost-Org"))
}

// refuse answers with a fault, as the REST API would. An unknown organization is no
// 404, which a client would take for the end of a session.
func refuse(w http.ResponseWriter, err error) {
	kind, status := fault.KindOf(err), http.StatusForbidden
	switch kind {
	case fault.Unauthorized:
		status = http.StatusUnauthorized
	case fault.Invalid:
		status = http.StatusBadRequest
	case fault.TooLarge:
		status = http.StatusRequestEntityTooLarge
	case fault.OverLimit:
		status = http.StatusTooManyRequests
	default:
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // the client may be gone
		Error   fault.Kind `json:"error"`
		Message string     `json:"message"`
	}{kind, err.Error()})
}
