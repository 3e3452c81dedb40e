// Package shelllink admits the holders of shell links, keeps each link to the shells that
// it has opened, and hangs those up when it ends. docs/sign-in.md describes the links.
package shelllink

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	// maxShells bounds a link's shells. One more hangs up the oldest.
	maxShells = 16
	// maxVisits bounds a link's connections.
	maxVisits = 32
	// arrivalInterval is how often a node looks for shells that have come with their machines.
	arrivalInterval = 2 * time.Second
)

var (
	// errNoLink is all that a stranger learns, of the link and of the machine.
	errNoLink  = fault.New(fault.Gone, "this link has expired or was revoked; ask for a new one")
	errExpired = fault.New(fault.Gone, "this link has expired, and its shells have been hung up; ask for a new one")
	errRevoked = fault.New(fault.Gone, "this link was revoked, and its shells have been hung up; ask for a new one")
)

// Config is what a Keeper works with.
type Config struct {
	Machines *machine.Manager
	Grants   *auth.Grants
	Store    *store.Store
	Log      *slog.Logger // nil means slog.Default
}

// Shell is a session in a machine. Ids count from 1 again after a boot.
type Shell struct {
	ID      string
	Started time.Time
}

func (s Shell) is(other Shell) bool { return s.ID == other.ID && s.Started.Equal(other.Started) }

// Keeper follows the links that have been used.
type Keeper struct {
	config Config
	life   context.Context
	end    context.CancelFunc

	mu    sync.Mutex
	links map[*auth.Grant]*link
	// known has the records of the shells that a link has, or that are being hung up.
	known   map[store.InsertLinkShellParams]bool
	running sync.WaitGroup
}

// link is one that has been used. The Keeper's mu guards all but its id and its machine.
type link struct {
	id      string
	machine machine.Ref
	shells  []Shell // oldest first
	visits  int
	ended   bool
}

// Open takes up the links of an earlier server, and hangs up the shells of those that have
// ended since. Call Close.
func Open(ctx context.Context, config Config) (*Keeper, error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	k := &Keeper{config: config, links: map[*auth.Grant]*link{}, known: map[store.InsertLinkShellParams]bool{}}
	k.life, k.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := k.takeUp(ctx); err != nil {
		k.end()
		return nil, err
	}
	k.running.Go(func() {
		config.Store.Poll(k.life, arrivalInterval, config.Log, "take up the shells of shell links", k.takeUp)
	})
	return k, nil
}

// takeUp follows the recorded shells in this node's machines that it does not know yet.
func (k *Keeper) takeUp(ctx context.Context) error {
	db := k.config.Store
	rows, err := db.Read.ListLinkShells(ctx, db.Node())
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := db.CatchUp(ctx); err != nil { // or a new link would pass for one that has ended
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, row := range rows {
		l, shell := &link{id: row.Link, machine: machine.Ref{Org: row.Org, Name: row.Name, ID: row.Machine}}, Shell{row.Session, time.Unix(0, row.StartedAt)}
		if k.known[l.row(shell)] {
			continue
		}
		k.known[l.row(shell)] = true
		inForce := k.config.Grants.ShellLinks(row.Machine)
		if i := slices.IndexFunc(inForce, func(g *auth.Grant) bool { return g.ID == row.Link }); i >= 0 {
			l = k.followLocked(inForce[i], l.machine)
			l.shells = append(l.shells, shell)
		} else {
			k.hangUpLocked(l, shell)
		}
	}
	return nil
}

// Close leaves the shells to the next server.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.end()
	k.mu.Unlock()
	k.running.Wait()
}

func (k *Keeper) followLocked(g *auth.Grant, ref machine.Ref) *link {
	if l := k.links[g]; l != nil {
		return l
	}
	l := &link{id: g.ID, machine: ref}
	k.links[g] = l
	context.AfterFunc(g.Valid(), func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.links, g)
		k.hangUpLocked(l, l.shells...)
		l.shells, l.ended = nil, true
	})
	return l
}

// Entry is a link that is in force.
type Entry struct {
	*auth.Grant
	// Maker is whom its shells run as.
	Maker   auth.Principal
	Machine machine.Ref
}

// Check returns the link that has this secret, if it is for the machine of this name and
// its maker may still run commands there. It wakes nothing.
func (k *Keeper) Check(ctx context.Context, secret, name string) (Entry, error) {
	g := k.config.Grants.Find(secret, auth.Shell)
	if g == nil {
		return Entry{}, errNoLink
	}
	maker, err := k.config.Grants.Holder(g)
	if err != nil {
		return Entry{}, errNoLink
	}
	if maker.Operator {
		maker.Org = g.Org
	}
	m, err := guard.Guard{Machines: k.config.Machines}.Machine(ctx, maker, auth.Exec, name)
	if err != nil || m.ID != g.MachineID {
		return Entry{}, errNoLink
	}
	return Entry{g, maker, m.Ref()}, nil
}

// Visit is one connection by a link.
type Visit struct {
	keeper *Keeper
	link   *link
	stop   func()
}

// Begin returns a context that ends with the link. Its cause is then a fault that says why. Call End.
func (k *Keeper) Begin(ctx context.Context, e Entry) (context.Context, *Visit, error) {
	if k.config.Store.Shared() { // the machine may have just arrived
		if err := k.takeUp(ctx); err != nil {
			return nil, nil, err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	l := k.followLocked(e.Grant, e.Machine)
	if l.visits >= maxVisits {
		return nil, nil, fault.New(fault.OverLimit, "this link is open %d times, which is the most; close one of them", maxVisits)
	}
	l.visits++
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(e.Valid(), func() {
		if !errors.Is(e.Valid().Err(), context.DeadlineExceeded) && time.Now().Before(e.Expires) {
			cancel(errRevoked)
		}
		cancel(errExpired)
	})
	return ctx, &Visit{k, l, func() { stop(); cancel(nil) }}, nil
}

// End leaves the visit's shell for another to attach to.
func (v *Visit) End() {
	v.stop()
	v.keeper.mu.Lock()
	defer v.keeper.mu.Unlock()
	v.link.visits--
}

// Owns reports whether the link has opened a shell.
func (v *Visit) Owns(shell Shell) bool {
	v.keeper.mu.Lock()
	defer v.keeper.mu.Unlock()
	return slices.ContainsFunc(v.link.shells, shell.is)
}

// Opened makes a new shell the link's. Nobody may type in it before that, or after an error.
func (v *Visit) Opened(shell Shell) error {
	if v.Owns(shell) {
		return nil
	}
	k, l := v.keeper, v.link
	err := k.config.Store.Write(k.life, func(q *store.Queries) error { return q.InsertLinkShell(k.life, l.row(shell)) })
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.ended {
		k.hangUpLocked(l, shell)
		return errNoLink
	}
	if !k.known[l.row(shell)] { // or takeUp was quicker
		k.known[l.row(shell)], l.shells = true, append(l.shells, shell)
	}
	if len(l.shells) > maxShells {
		k.hangUpLocked(l, l.shells[0])
		l.shells = l.shells[1:]
	}
	return nil
}

func (l *link) row(shell Shell) store.InsertLinkShellParams {
	return store.InsertLinkShellParams{Link: l.id, Machine: l.machine.ID, Session: shell.ID, StartedAt: shell.Started.UnixNano()}
}
