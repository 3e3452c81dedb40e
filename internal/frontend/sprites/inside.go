package sprites

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

// Bounds on a request from inside a machine.
const (
	insideHeaderBytes = 16 << 10
	insideReadTime    = 20 * time.Second
	insideTime        = 15 * time.Minute
)

// insideRoutes are those by which an owner sees what a machine does to itself.
func (a *api) insideRoutes() []route {
	return []route{{http.MethodGet, one + "/tasks", auth.Read, a.listTasks}}
}

// socketRoutes are all that a machine may ask on its API socket. No path has a
// place for a machine's name.
func (a *api) socketRoutes() []route {
	routes := []route{
		{http.MethodGet, "/info", auth.Read, a.describeSelf},
		{http.MethodGet, "/v1/info", auth.Read, a.describeSelf},
		{http.MethodPost, "/v1/fork", auth.Create, a.forkSelf},

		{http.MethodGet, "/v1/tasks", auth.Read, a.listTasks},
		{http.MethodPost, "/v1/tasks", auth.Lifecycle, once(a.setTask)},
		{http.MethodPut, "/v1/tasks", auth.Lifecycle, a.setTask},
		{http.MethodGet, "/v1/tasks/{task}", auth.Read, a.getTask},
		{http.MethodPut, "/v1/tasks/{task}", auth.Lifecycle, a.setTask},
		{http.MethodDelete, "/v1/tasks/{task}", auth.Lifecycle, once(a.deleteTask)},

		{http.MethodPost, "/v1/checkpoint", auth.Checkpoint, a.checkpointSelf},
		{http.MethodGet, "/v1/checkpoints", auth.Read, a.listCheckpoints},
		{http.MethodGet, "/v1/checkpoints/{id}", auth.Read, a.getCheckpoint},
		{http.MethodDelete, "/v1/checkpoints/{id}", auth.Checkpoint, once(a.deleteOwnCheckpoint)},
		{http.MethodPost, "/v1/checkpoints/{id}/restore", auth.Checkpoint, once(a.restoreSelf)},
	}
	for _, r := range a.serviceRoutes() {
		if r.path = "/v1" + strings.TrimPrefix(r.path, one); r.method != http.MethodGet {
			r.handle = once(r.handle)
		}
		routes = append(routes, r)
	}
	return append(routes, a.connectorSocketRoutes()...)
}

type callerKey struct{}

// caller is the machine that a request on the socket came from.
func (r request) caller() *machine.Caller { return r.Context().Value(callerKey{}).(*machine.Caller) }

// use leases the machine for a route that is also served on the socket.
func (a *api) use(r request) (*machine.Lease, error) {
	if c, inside := r.Context().Value(callerKey{}).(*machine.Caller); inside {
		return c.Use(), nil
	}
	return a.Machines.Use(r.Context(), r.ref())
}

// NewInside returns the server of the machines' API sockets, for the connections
// of Manager.Callers.
func NewInside(config Config) *http.Server {
	config.Log = cmp.Or(config.Log, slog.Default())
	a := &api{Config: config, mux: http.NewServeMux()}
	routes := a.socketRoutes()
	for _, r := range routes {
		a.mux.Handle(r.method+" "+r.path, a.observedInside(r))
	}
	unrouted := a.serve(a.noSocketRoute(routes))
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, pattern := a.mux.Handler(r); pattern == "" || r.URL.EscapedPath() != path.Clean(r.URL.EscapedPath()) {
				unrouted.ServeHTTP(w, r)
				return
			}
			ctx, cancel := context.WithTimeout(r.Context(), insideTime)
			defer cancel()
			_ = a.Router.CatchUp(ctx) // without the database, a machine can still keep itself awake
			a.mux.ServeHTTP(w, r.WithContext(ctx))
		}),
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			caller := conn.(*machine.Caller)
			return context.WithValue(caller.Context(), callerKey{}, caller)
		},
		MaxHeaderBytes: insideHeaderBytes,
		ReadTimeout:    insideReadTime,
		WriteTimeout:   insideTime + insideReadTime,
		ErrorLog:       slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	// A connection then holds nothing between requests, and a copy of the machine
	// inherits none that is stale.
	server.SetKeepAlivesEnabled(false)
	return server
}

var errInterrupted = fault.New(fault.Gone, "the request was interrupted, because the machine was copied, restored or hibernated, "+
	"or its server restarted; look whether it took effect before you send it again")

// once guards a handler that must not run a second time for one request.
func once(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		if r.caller().Repeated {
			return errInterrupted
		}
		return h(w, r)
	}
}

func (a *api) noSocketRoute(routes []route) handler {
	var methods []string
	for _, r := range routes {
		methods = append(methods, r.method)
	}
	slices.Sort(methods)
	methods = slices.Compact(methods)
	return func(w http.ResponseWriter, r request) error {
		allowed := slices.DeleteFunc(slices.Clone(methods), func(method string) bool {
			_, pattern := a.mux.Handler(&http.Request{Method: method, URL: r.URL})
			return pattern == ""
		})
		if len(allowed) > 0 && !slices.Contains(allowed, r.Method) {
			return wrongMethod(allowed)(w, r)
		}
		return fault.New(fault.NotFound, "the socket has no route %.200q; /.sprite/llm.txt says what it has, and all else is done from outside", r.URL.Path)
	}
}
