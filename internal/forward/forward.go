// Package forward lets any node of a cluster take any request. It knows which node should
// serve one, and passes it there whole.
//
// A front end first judges a request as far as it can without doing anything, by the
// database's records, and answers a refusal itself. So a stranger learns no more than from a
// single host, whatever has become of the other node. What passes is judged again, and
// limited and audited, where it is served.
//
// On a single host, and on a nil *Router, every request stays where it is.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// databasePatience is how long a request waits to learn what other nodes have changed.
const databasePatience = 5 * time.Second

// Config is what a Router is made of.
type Config struct {
	// Cluster is nil on a single host.
	Cluster  *cluster.Cluster
	Store    *store.Store
	Machines *machine.Manager
	Tokens   *auth.Tokens
	// Region is this node's, and Domain the one that the machines' hosts are under.
	Region, Domain string
	Log            *slog.Logger
}

// Router is one node's part in routing.
type Router struct {
	cfg Config

	mu sync.Mutex
	// silent has the nodes that could not be dialled, each with its LastSeen at the time.
	silent map[string]time.Time
	placed []placement // oldest first
}

// New returns a Router. Call Receive before the cluster serves.
func New(cfg Config) *Router {
	rt := &Router{cfg: cfg, silent: map[string]time.Time{}}
	if !rt.Alone() {
		rt.answerQuestions()
	}
	return rt
}

// Alone reports whether this is a single host.
func (rt *Router) Alone() bool { return rt == nil || rt.cfg.Cluster == nil }

// Name is this node's, and empty on a single host.
func (rt *Router) Name() string {
	if rt.Alone() {
		return ""
	}
	return rt.cfg.Cluster.Name()
}

// IsHere reports whether a node is this one. The empty name stands for it too.
func (rt *Router) IsHere(node string) bool {
	return rt.Alone() || node == "" || node == rt.cfg.Cluster.Name()
}

// journey is what a node knows of a request's way.
type journey struct {
	// hops counts the nodes that have passed it on.
	hops int
	// away is set while another node has it, and stays so if that one answers.
	away atomic.Bool
}

type journeyKey struct{}

func journeyOf(ctx context.Context) *journey {
	if j, ok := ctx.Value(journeyKey{}).(*journey); ok {
		return j
	}
	return &journey{}
}

// ErrAnswered says that another node has answered a request, so nothing more may be written.
var ErrAnswered = errors.New("another node has answered the request")

// Answered reports whether the request with this context is another node's to count and audit.
func Answered(ctx context.Context) bool { return journeyOf(ctx).away.Load() }

// Moved is the error with which the audit log ends a request that had begun here, and then
// followed its machine.
const Moved = "moved"

// Disown leaves a request's audit to the node that has answered it, if one has.
func Disown(ctx context.Context, trail *journal.Trail) {
	if !Answered(ctx) {
		return
	}
	trail.Change(func(e *journal.Entry) {
		if e.Outcome, e.Error = journal.Failed, Moved; e.Request == "" {
			e.Org = ""
		}
	})
}

// CatchUp brings into memory what other nodes have changed, such as a token's revocation.
// It fails within seconds on a node that has lost its database.
func (rt *Router) CatchUp(ctx context.Context) error {
	if rt.Alone() {
		return nil
	}
	if err := rt.cfg.Cluster.Check(); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, databasePatience)
	defer cancel()
	err := rt.cfg.Store.CatchUp(bounded)
	if err == nil {
		return nil
	}
	if bounded.Err() == nil && !store.IsDown(err) {
		rt.cfg.Log.Error("cannot read what other nodes have changed", "error", err)
	}
	return fault.New(fault.Unavailable, "the server cannot read its database, and so cannot tell who may do what; try again shortly")
}

// Before stands in front of every handler whose requests may be forwarded.
func (rt *Router) Before(next http.Handler) http.Handler {
	if rt.Alone() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { rt.serve(w, r, 0, next) })
}

func (rt *Router) serve(w http.ResponseWriter, r *http.Request, hops int, next http.Handler) {
	if err := rt.CatchUp(r.Context()); err != nil {
		cluster.Refuse(w, err)
		return
	}
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), journeyKey{}, &journey{hops: hops})))
}
