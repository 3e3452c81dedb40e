// Package sandbox has the rules of sandboxes, which are machines with an id that is unique
// on the server, tokens of their own and a deadline. docs/e2b.md describes them.
package sandbox

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/secret"
)

// Sandbox is a sandbox's machine as it was at one moment. Its Sandbox is never nil. Its
// maps and slices are shared, and must not be changed.
type Sandbox struct{ machine.Info }

// SandboxID is the id that clients know it by. ID is its machine's.
func (s Sandbox) SandboxID() string { return s.Sandbox.ID }

// Paused reports whether it is paused in E2B's sense, whatever the state of its machine.
func (s Sandbox) Paused() bool { return s.Sandbox.Held }

// overdue reports whether its deadline has passed.
func (s Sandbox) overdue(now time.Time) bool { return !s.Paused() && !now.Before(s.Sandbox.Deadline) }

// dead reports whether it only waits to be cleared away.
func (s Sandbox) dead(now time.Time) bool { return s.overdue(now) && !s.Sandbox.PausesAtDeadline() }

// Config is what a Service is made of.
type Config struct {
	Machines *machine.Manager
	Node     string // this one
	Guard    guard.Guard
	Tokens   *auth.Tokens
	Secrets  *secret.Box
	Log      *slog.Logger // nil means slog.Default
}

// Service keeps the sandboxes of one server to their rules.
type Service struct {
	cfg     Config
	key     key
	unwatch func()
	stop    context.CancelFunc
	working sync.WaitGroup

	// mu is never held during a call that takes a machine's turn.
	mu      sync.RWMutex
	byID    map[string]*entry
	byPlace []*entry
	// timed has those that are not yet paused and saved.
	timed map[string]*entry
	// timing holds a value once timed has gained one.
	timing chan struct{}
}

// entry needs the service's mu.
type entry struct {
	Sandbox
	place string
	// followers says of each whether it came before the present pause began. Those that
	// come later have no lease yet, and may be waiting for an auto-resume.
	followers map[*func(error)]bool
	// expiring is set while its deadline is being seen to, and notBefore puts off the
	// next attempt after one that left work undone.
	expiring  bool
	notBefore time.Time
}

// Open takes up the sandboxes that there are, and starts ending those whose time has
// come. Call Close.
func Open(cfg Config) *Service {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	sv := &Service{cfg: cfg, byID: map[string]*entry{}, timing: make(chan struct{}, 1)}
	sv.unwatch = cfg.Machines.Watch(sv.changed)
	sv.mu.Lock()
	for _, m := range cfg.Machines.Sandboxes() {
		if sv.byID[m.Sandbox.ID] == nil { // or its changes are being told already
			sv.addLocked(Sandbox{m})
		}
		sv.timeLocked(m.Sandbox.ID)
	}
	sv.mu.Unlock()
	ctx, stop := context.WithCancel(context.Background())
	sv.stop = stop
	sv.working.Go(func() { sv.watchDeadlines(ctx) })
	return sv
}

// Close waits for the kills and pauses that have begun.
func (sv *Service) Close() {
	sv.stop()
	sv.working.Wait()
	sv.unwatch()
}

func (sv *Service) changed(c machine.Change) {
	s := cmp.Or(c.After.Sandbox, c.Before.Sandbox)
	if s == nil {
		return
	}
	sv.mu.Lock()
	defer sv.mu.Unlock()
	e := sv.byID[s.ID]
	var gone error
	if c.Destroyed {
		gone = errNotFound(s.ID)
	} else if c.After.Node != sv.cfg.Node {
		gone = errMoved
	}
	switch {
	case e == nil && gone == nil:
		sv.addLocked(Sandbox{c.After})
	case e == nil:
	case gone != nil:
		delete(sv.byID, s.ID)
		i, _ := sv.searchLocked(e.place)
		sv.byPlace = slices.Delete(sv.byPlace, i, i+1)
		for end := range e.followers {
			(*end)(gone)
		}
	default:
		e.become(Sandbox{c.After})
	}
	sv.timeLocked(s.ID)
}

func (sv *Service) addLocked(s Sandbox) {
	e := &entry{Sandbox: s, place: s.Place()}
	i, _ := sv.searchLocked(e.place)
	sv.byID[s.SandboxID()], sv.byPlace = e, slices.Insert(sv.byPlace, i, e)
}

func (e *entry) become(s Sandbox) {
	wasPaused := e.Paused()
	if e.Sandbox = s; !s.Paused() {
		e.notBefore = time.Time{}
	}
	for end, earlier := range e.followers {
		earlier = s.Paused() && (earlier || !wasPaused)
		if e.followers[end] = earlier; earlier && s.State != machine.Running { // until then, the pause may be refused
			(*end)(ErrPaused)
		}
	}
}

// ErrPaused is why Follow ends a call into a sandbox that has been paused.
var ErrPaused = fault.New(fault.Gone, "the sandbox was paused; resume it with Sandbox.connect")

var errMoved = fault.New(fault.Unavailable, "the sandbox has moved to another node, and goes on there; connect again")

func errNotFound(id string) error {
	if !IsID(id) { // it may be a secret that was given by mistake
		return fault.New(fault.NotFound, "the sandbox was not found: that is no id that this server gives out")
	}
	return fault.New(fault.NotFound, "sandbox %s was not found: it has been killed, or its timeout has passed", id)
}

// Find returns this node's sandbox with an id, of whichever organization, or a fault of the
// kind NotFound. It reads no database, and decides nothing about who may see it.
func (sv *Service) Find(id string) (Sandbox, error) {
	sv.mu.RLock()
	defer sv.mu.RUnlock()
	if e := sv.byID[id]; e != nil && !e.dead(time.Now()) {
		return e.Sandbox, nil
	}
	return Sandbox{}, errNotFound(id)
}

// Locate is Find for a sandbox of any node. It asks the database only for another node's.
func (sv *Service) Locate(ctx context.Context, id string) (Sandbox, error) {
	s, missing := sv.Find(id)
	if missing == nil || !IsID(id) {
		return s, missing
	}
	m, found, err := sv.cfg.Machines.LocateSandbox(ctx, id)
	if s = (Sandbox{m}); !found || s.dead(time.Now()) {
		return Sandbox{}, cmp.Or(err, missing)
	}
	return s, nil
}

// Authorize finds a sandbox and authorizes an action on it. One that is out of p's sight
// is not found, and one that is in sight is returned with a refusal too.
func (sv *Service) Authorize(ctx context.Context, p auth.Principal, action auth.Action, id string) (Sandbox, error) {
	s, err := sv.Locate(ctx, id)
	if err != nil || !sees(p, s) {
		return Sandbox{}, cmp.Or(err, errNotFound(id))
	}
	return s, p.Authorize(action, guard.Target(s.Info))
}

// sees holds the operator to its own organization too, since a key names no other.
func sees(p auth.Principal, s Sandbox) bool { return s.Org == p.Org && p.Sees(s.Name, s.Labels) }

// anywhere returns this node's sandboxes, and the others' of an organization or with "" of all.
func (sv *Service) anywhere(ctx context.Context, org string) ([]Sandbox, error) {
	all := sv.all()
	others, err := sv.elsewhere(ctx, org)
	return append(all, others...), err
}

func (sv *Service) all() []Sandbox {
	sv.mu.RLock()
	defer sv.mu.RUnlock()
	all, now := make([]Sandbox, 0, len(sv.byID)), time.Now()
	for _, e := range sv.byID {
		if !e.dead(now) {
			all = append(all, e.Sandbox)
		}
	}
	return all
}

// Use returns a lease on a sandbox. It resumes a paused one only if that resumes by itself;
// otherwise machine.IsHeld is true of the error.
func (sv *Service) Use(ctx context.Context, s Sandbox) (*machine.Lease, error) {
	lease, err := sv.cfg.Machines.Use(ctx, s.Ref())
	return lease, sv.explain(s, err)
}

// Follow calls end, perhaps more than once, when p may no longer reach s, when s is
// killed, and with ErrPaused when it is next paused. end must not block or call the service.
func (sv *Service) Follow(p auth.Principal, s Sandbox, end func(cause error)) (stop func()) {
	stopGuard := sv.cfg.Guard.Follow(p, s.Info, end)
	sv.mu.Lock()
	defer sv.mu.Unlock()
	e := sv.byID[s.SandboxID()]
	if e == nil {
		end(errNotFound(s.SandboxID()))
		return stopGuard
	}
	if e.followers == nil {
		e.followers = map[*func(error)]bool{}
	}
	e.followers[&end] = false
	return func() {
		stopGuard()
		sv.mu.Lock()
		defer sv.mu.Unlock()
		delete(e.followers, &end)
	}
}

// explain speaks of a sandbox, and not of a machine, if s has gone meanwhile.
func (sv *Service) explain(s Sandbox, err error) error {
	if fault.KindOf(err) == fault.NotFound {
		if _, gone := sv.Find(s.SandboxID()); gone != nil {
			return gone
		}
	}
	return err
}
