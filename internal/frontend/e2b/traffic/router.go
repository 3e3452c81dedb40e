// Package traffic serves what E2B's SDKs send to a sandbox: commands, files and the code
// interpreter. Nothing in the guest speaks these protocols. They end here, in calls to
// the agent.
package traffic

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/metrics"
	"github.com/roostvm/roost/internal/sandbox"
)

// The SDKs name a sandbox in these headers. So does the ingress, for a Host of its own.
const (
	idHeader   = "E2b-Sandbox-Id"
	portHeader = "E2b-Sandbox-Port"
)

// The ports that the SDKs expect their services on.
var envdPort, interpreterPort = strconv.Itoa(sandbox.EnvdPort), strconv.Itoa(sandbox.InterpreterPort)

// filesPath is the one path that a signed URL has.
const filesPath = "/files"

// Config is what a Router serves.
type Config struct {
	Sandboxes *sandbox.Service
	Nodes     *forward.Router
	Journal   *journal.Journal
	// Arguments says that the audit log keeps the arguments of commands.
	Arguments bool
	Metrics   *metrics.Metrics // may be nil
	// Stopping ends the streams, which would otherwise hold up the server's stop.
	Stopping context.Context
	Log      *slog.Logger // nil means slog.Default
}

// Router answers the requests for sandboxes' ports 49983 and 49999.
type Router struct {
	Config
	ports   map[string]*http.ServeMux
	crowds  crowds
	signers *signerIndex
}

// route is a request that needs a credential of its sandbox, and wakes it.
type route struct {
	// pattern is as http.ServeMux takes it, with a method.
	pattern string
	// operation is the audit log's. Without one, only a refusal is recorded.
	operation string
	// serve may return any error that explain knows. One that comes after the answer
	// has begun breaks the connection.
	serve func(http.ResponseWriter, *http.Request, *visit) error
	// signed lets a signature in the URL stand in for the token.
	signed bool
	// upload says that the client may still be sending when it is refused.
	upload bool
	// connect says that errors take the Connect protocol's form.
	connect bool
}

// New returns a Router. Nothing in it outlives a request.
func New(config Config) *Router {
	config.Log = cmp.Or(config.Log, slog.Default())
	rt := &Router{Config: config, ports: map[string]*http.ServeMux{}}
	rt.signers = newSignerIndex(func() []signer { return signersOf(config.Sandboxes.Candidates(config.Stopping, "")) })
	envs := route{pattern: "GET /envs", serve: rt.serveEnvs}
	for port, routes := range map[string][]route{
		envdPort:        slices.Concat(rt.processRoutes(), rt.fileRoutes(), []route{envs}),
		interpreterPort: rt.interpreterRoutes(),
	} {
		mux := http.NewServeMux()
		for _, route := range routes {
			mux.Handle(route.pattern, rt.admitted(port, route))
		}
		mux.HandleFunc("/", rt.serveUnknown)
		rt.ports[port] = mux
	}
	rt.ports[envdPort].HandleFunc(auth.OpenSandboxHealth, rt.serveHealth)
	return rt
}

// Before returns a handler that takes the requests for sandboxes, and gives next the rest.
func (rt *Router) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isForSandbox(r) {
			rt.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func isForSandbox(r *http.Request) bool {
	return r.Header[idHeader] != nil || r.Header[portHeader] != nil || r.URL.Path == filesPath ||
		isPreflight(r) && strings.Contains(strings.ToLower(r.Header.Get(askedHeaders)), strings.ToLower(idHeader))
}

// ServeHTTP answers a request for a sandbox.
func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if setBrowserHeaders(w.Header(), r); isPreflight(r) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	port, err := portOf(r)
	if err != nil {
		rt.explain(r.Context(), err).write(w, "")
		return
	}
	rt.ports[port].ServeHTTP(w, r)
}

// portOf refuses other ports than the two. What a guest serves must not come from the
// API's origin, which is the console's.
func portOf(r *http.Request) (string, error) {
	id, port := r.Header.Get(idHeader), r.Header.Get(portHeader)
	switch {
	case id == "" && port == "" && r.URL.Path == filesPath:
		return envdPort, nil
	case id == "" || port == "" || len(r.Header[idHeader]) > 1 || len(r.Header[portHeader]) > 1:
		return "", fault.New(fault.Invalid, "a request for a sandbox needs each of the headers %s and %s, once", idHeader, portHeader)
	case port != envdPort && port != interpreterPort:
		return "", fault.New(fault.Invalid, "%s must be %s or %s; reach another port at the address that getHost(port) gives", portHeader, envdPort, interpreterPort)
	}
	return port, nil
}

// serveHealth is the SDKs' isRunning. It takes no credential, and never wakes a sandbox.
func (rt *Router) serveHealth(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(idHeader)
	s, err := rt.running(r.Context(), id)
	if state, _ := rt.Nodes.StateOf(s.Info); state == forward.Unreachable {
		err = fault.New(fault.Unavailable, "the sandbox's node is unreachable; try again later")
	}
	if err != nil {
		rt.explain(r.Context(), err).write(w, id)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// serveUnknown keeps 404 for a sandbox that runs: the Python SDK takes it for a missing file.
func (rt *Router) serveUnknown(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(idHeader)
	_, err := rt.running(r.Context(), id)
	if id == "" || err == nil {
		err = fault.New(fault.NotFound, "a sandbox has no route %.20s %.80q; see docs/e2b.md for what it serves", r.Method, r.URL.Path)
	}
	rt.explain(r.Context(), err).write(w, id)
}
