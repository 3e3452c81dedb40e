// Package sprites serves roost's REST API: the API of Fly.io Sprites, with
// roost's own routes, fields and parameters beside theirs. docs/openapi.yaml
// describes it.
//
// Where the code looks odd, it follows what one of the Sprites SDKs needs, and a
// comment says which.
package sprites

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/hardware"
	"github.com/roostvm/roost/internal/machine"
)

// protocolVersion is sent as Sprite-Version. The Go SDK takes any release
// version to mean that it can attach at /exec/{id}.
const protocolVersion = "v1.0.0"

// Config is what the API serves.
type Config struct {
	Machines   *machine.Manager
	Guard      guard.Guard
	Router     *forward.Router
	Catalog    *catalog.Catalog
	Tokens     *auth.Tokens
	URLs       URLConfig
	Ports      PortConfig
	SSH        SSHConfig
	Connectors ConnectorConfig
	Login      LoginConfig
	Meter      MeterConfig
	Journal    JournalConfig
	Bucket     BucketConfig
	Nodes      NodeConfig
	Moves      MoveConfig
	Hardware   hardware.Info
	Version    string       // of roost
	Log        *slog.Logger // nil means slog.Default
}

type api struct {
	Config
	mux *http.ServeMux
}

// request is an HTTP request and the principal that sent it.
type request struct {
	*http.Request
	principal auth.Principal
	// admit may be set beforehand by whoever wants to know how the request was judged.
	admit *admission
}

// ref names the machine in the request's path: the very one that was authorized.
func (r request) ref() machine.Ref {
	if r.admit != nil && r.admit.machine.ID != "" {
		return r.admit.machine.Ref()
	}
	return machine.Ref{Org: r.principal.Org, Name: r.PathValue("name")}
}

// handler returns an error only if it has not begun its response.
type handler func(w http.ResponseWriter, r request) error

// one is the path of a machine.
const one = "/v1/sprites/{name}"

type route struct {
	method, path string
	action       auth.Action
	handle       handler
}

// anyone is the action of a public route.
const anyone auth.Action = ""

// publicRoutes are all the routes that answer without a credential.
func (a *api) publicRoutes() []route {
	return append(a.loginRoutes(), openRoute(auth.OpenHealth, a.health))
}

func (a *api) privateRoutes() []route {
	return slices.Concat(a.coreRoutes(), a.codeRoutes(), a.editRoutes(), a.upkeepRoutes(), a.viewRoutes(), a.historyRoutes(), a.policyRoutes(),
		a.serviceRoutes(), a.urlRoutes(), a.linkRoutes(), a.portRoutes(), a.sshRoutes(), a.insideRoutes(), a.volumeRoutes(), a.imageRoutes(),
		a.egressRoutes(), a.connectorRoutes(), a.networkRoutes(), a.accountRoutes(), a.meterRoutes(), a.journalRoutes(),
		a.backupRoutes(), a.bucketRoutes(), a.exportRoutes(), a.nodeRoutes(), a.moveRoutes())
}

func (a *api) coreRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/server", auth.Identify, a.serverInfo},

		{http.MethodPost, "/v1/sprites", auth.Create, a.createMachine},
		{http.MethodGet, "/v1/sprites", auth.Read, a.listMachines},
		{http.MethodGet, one, auth.Read, a.answerMachine(a.Machines.Locate)},
		{http.MethodPut, one, auth.Configure, a.updateMachine},
		{http.MethodDelete, one, auth.Destroy, a.destroyMachine},
		{http.MethodPost, one + "/pause", auth.Lifecycle, a.answerMachine(a.Machines.Pause)},
		{http.MethodPost, one + "/hibernate", auth.Lifecycle, a.answerMachine(a.Machines.Hibernate)},
		{http.MethodPost, one + "/wake", auth.Lifecycle, a.wakeMachine},
		{http.MethodPost, one + "/stop", auth.Lifecycle, a.answerMachine(a.Machines.Stop)},
		{http.MethodPost, one + "/restart", auth.Lifecycle, a.restartMachine},
		{http.MethodPost, one + "/resize", auth.Configure, a.resizeMachine},
		{http.MethodPost, one + "/fork", auth.Create, a.forkMachine},
		{http.MethodGet, one + "/events", auth.Read, a.listEvents},

		{http.MethodGet, one + "/exec", auth.Exec, a.getExec},
		{http.MethodPost, one + "/exec", auth.Exec, a.postExec},
		{http.MethodGet, one + "/exec/{id}", auth.Exec, a.getSession},
		{http.MethodPost, one + "/exec/{id}/kill", auth.Exec, a.killSession},

		{http.MethodGet, one + "/fs/read", auth.Exec, a.onFile(a.readFile)},
		{http.MethodPut, one + "/fs/write", auth.Exec, a.onFile(a.writeFile)},
		{http.MethodGet, one + "/fs/list", auth.Exec, a.onFile(a.listFiles)},
		{http.MethodGet, one + "/fs/stat", auth.Exec, a.onFile(a.statFile)},
		{http.MethodDelete, one + "/fs/delete", auth.Exec, a.onFile(a.deleteFile)},
		{http.MethodGet, one + "/fs/tar", auth.Exec, a.onFile(a.readTar)},
		{http.MethodPut, one + "/fs/tar", auth.Exec, a.onFile(a.writeTar)},
		{http.MethodGet, one + "/fs/watch", auth.Exec, a.watchFiles},

		{http.MethodPost, one + "/checkpoint", auth.Checkpoint, a.createCheckpoint},
		{http.MethodGet, one + "/checkpoints", auth.Read, a.listCheckpoints},
		{http.MethodGet, one + "/checkpoints/{id}", auth.Read, a.getCheckpoint},
		{http.MethodDelete, one + "/checkpoints/{id}", auth.Checkpoint, a.deleteCheckpoint},
		{http.MethodPost, one + "/checkpoints/{id}/restore", auth.Checkpoint, a.restoreCheckpoint},
	}
}

// New returns the handler of the whole API. It must sit at the root of its host.
func New(config Config) http.Handler {
	config.Log = cmp.Or(config.Log, slog.Default())
	a := &api{Config: config, mux: http.NewServeMux()}
	a.answerNodes()
	allowed := map[string][]string{}
	for _, r := range a.publicRoutes() {
		a.mux.Handle(r.method+" "+r.path, a.counted(r, a.serve(a.placed(r, r.handle))))
		allowed[r.path] = append(allowed[r.path], r.method)
	}
	for _, r := range a.privateRoutes() {
		a.mux.Handle(r.method+" "+r.path, a.observed(r))
		allowed[r.path] = append(allowed[r.path], r.method)
	}
	// In one mux, /services/signal for any method would conflict with GET /services/{service}.
	refusals := http.NewServeMux()
	for path, methods := range allowed {
		refusals.Handle(path, a.serve(a.authenticated(wrongMethod(methods))))
	}
	// This answers /control too, which sends every SDK to the routes above.
	refusals.Handle("/", a.serve(a.authenticated(noRoute)))
	refusals.Handle("/v1/gateway/", a.serve(notAMachine))
	a.mux.Handle("/", refusals)
	return a
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Sprite-Version", protocolVersion)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// The mux would redirect, and /v1/sprites//stop would reach a machine named stop.
	if p := r.URL.EscapedPath(); p != path.Clean(p) {
		a.serve(a.authenticated(noRoute)).ServeHTTP(w, r)
		return
	}
	a.mux.ServeHTTP(w, r)
}

func (a *api) serve(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, request{Request: r}); err != nil && !errors.Is(err, forward.ErrAnswered) {
			a.explain(r, err).write(w)
		}
	})
}

func noRoute(_ http.ResponseWriter, r request) error {
	return fault.New(fault.NotFound, "the API has no route %.200q", r.URL.Path)
}

func wrongMethod(allowed []string) handler {
	list := strings.Join(allowed, ", ")
	return func(w http.ResponseWriter, r request) error {
		w.Header().Set("Allow", list)
		return fault.New(methodNotAllowed, "this route takes %s, not %.20s", list, r.Method)
	}
}
