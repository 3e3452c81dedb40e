package egress

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
)

// maxAsked bounds the names that one connection may ask for.
const maxAsked = 16

// ErrRefused is the cause of a Flow's context once the flow is forbidden.
var ErrRefused = errors.New("the machine's egress policy refuses this connection")

// Lookup resolves a name for a guard, and has the guard Learn the answer.
type Lookup func(ctx context.Context, name string)

// Flow is one connection or UDP flow. It keeps all that has been learnt of it, with
// or without a policy, so that a later policy can judge it.
type Flow struct {
	guard    *Guard
	protocol string
	to       netip.AddrPort
	lookup   Lookup
	ctx      context.Context
	end      context.CancelCauseFunc

	strict atomic.Bool
	entry  atomic.Pointer[entry]

	// These need the guard's mu.
	resolved []string // the names that the address came from
	asked    []string // the names that the guest has sent in it
	flaw     Reason   // why its name cannot be checked
	hidden   bool
	private  bool
}

// Begin judges a new flow. Its context ends with ctx, or when it is refused, which
// may be at once. Call End in either case.
func (g *Guard) Begin(ctx context.Context, protocol string, to netip.AddrPort, lookup Lookup) *Flow {
	f := &Flow{guard: g, protocol: protocol, to: to, lookup: lookup}
	f.ctx, f.end = context.WithCancelCause(ctx)
	for m := range g.Matcher().layers {
		if protocol == TCP && m.onAddress(to) == silent {
			f.refresh(m)
		}
	}
	f.update(func() {
		fresh, stale := g.addresses.names(to.Addr(), g.now())
		if f.resolved = fresh; !g.Matcher().Filters() {
			f.resolved = slices.Concat(fresh, stale)
		}
		g.flows[f] = struct{}{}
	})
	return f
}

// refresh asks again about an address that the guest has kept for long.
func (f *Flow) refresh(m *Matcher) {
	permitted := func(name string) bool { return m.judgeName(name, f.to.Port()) == "" }
	_, stale := f.names()
	for _, name := range stale {
		if fresh, _ := f.names(); permitted(name) && !slices.ContainsFunc(fresh, permitted) {
			f.lookup(f.ctx, name)
		}
	}
}

func (f *Flow) names() (fresh, stale []string) {
	f.guard.mu.Lock()
	defer f.guard.mu.Unlock()
	return f.guard.addresses.names(f.to.Addr(), f.guard.now())
}

// Context ends when the flow must.
func (f *Flow) Context() context.Context { return f.ctx }

// Refused reports whether the flow is forbidden.
func (f *Flow) Refused() bool { return errors.Is(context.Cause(f.ctx), ErrRefused) }

// Strict reports whether only a name allows the flow, so that nothing may pass
// before the name in it has been judged.
func (f *Flow) Strict() bool { return f.strict.Load() }

// Ask judges a name that the guest has sent in TLS or HTTP.
func (f *Flow) Ask(asked string) {
	name, ok := Name(asked)
	if !ok {
		f.Flaw(NoName)
		return
	}
	fresh, _ := f.names()
	if f.Strict() && !slices.Contains(fresh, name) && !f.knows(name) && f.guard.Matcher().judgeName(name, f.to.Port()) == "" {
		f.lookup(f.ctx, name)
		fresh, _ = f.names()
	}
	f.update(func() {
		if slices.Contains(f.asked, name) {
			return
		}
		if len(f.asked) == maxAsked {
			f.flaw, f.asked = Unreadable, f.asked[1:]
		}
		f.asked = append(f.asked, name)
		if slices.Contains(fresh, name) && !slices.Contains(f.resolved, name) && len(f.resolved) < maxNamesPerAddress+maxAsked {
			f.resolved = append(f.resolved, name)
		}
	})
}

func (f *Flow) knows(name string) bool {
	f.guard.mu.Lock()
	defer f.guard.mu.Unlock()
	return slices.Contains(f.resolved, name)
}

// Hide records that TLS may have given the server another name in secret.
func (f *Flow) Hide() { f.update(func() { f.hidden = true }) }

// RefusesHidden reports whether Hide would end the flow under the present policy.
func (f *Flow) RefusesHidden() bool {
	for m := range f.guard.Matcher().layers {
		if m.onAddress(f.to) != allowed && !m.doc.AllowECH {
			return true
		}
	}
	return false
}

// Flaw records why the flow's name cannot be checked.
func (f *Flow) Flaw(reason Reason) { f.update(func() { f.flaw = reason }) }

// RefusePrivate refuses the flow for its address, which no policy can open.
func (f *Flow) RefusePrivate() { f.update(func() { f.private = true }) }

// update changes what is known, and judges the flow again.
func (f *Flow) update(change func()) {
	f.guard.mu.Lock()
	change()
	record, refused := f.reviewLocked()
	f.guard.mu.Unlock()
	if refused {
		f.guard.announce(record)
	}
}

func (f *Flow) reviewLocked() (_ Record, refused bool) {
	if f.ctx.Err() != nil {
		return Record{}, false
	}
	host, reason, strict := "", Reason(""), false
	if f.private {
		host, reason = f.hostLocked(), Private
	}
	for m := range f.guard.Matcher().layers {
		if strict = strict || m.onAddress(f.to) != allowed; reason == "" {
			host, reason = f.judgeLocked(m)
		}
	}
	if f.strict.Store(strict); reason == "" {
		return Record{}, false
	}
	f.end(ErrRefused)
	return f.guard.countLocked(Destination{host, f.to.Port(), f.protocol, reason}, f.to.Addr()).Record, true
}

// judgeLocked returns why one layer refuses the flow, if it does, and the host to blame.
func (f *Flow) judgeLocked(m *Matcher) (string, Reason) {
	port := f.to.Port()
	switch byAddress := m.onAddress(f.to); {
	case byAddress == denied:
		return f.hostLocked(), Denied
	case byAddress == allowed:
		for _, name := range f.asked {
			if m.onName(name, port) == denied {
				return name, Denied
			}
		}
		return "", ""
	case f.protocol == UDP:
		return f.hostLocked(), Datagram
	}
	return f.judgeNamesLocked(m)
}

func (f *Flow) judgeNamesLocked(m *Matcher) (string, Reason) {
	port := f.to.Port()
	permitted := func(name string) bool { return m.judgeName(name, port) == "" }
	if !slices.ContainsFunc(f.resolved, permitted) {
		if len(f.resolved) == 0 {
			return f.to.Addr().String(), DirectAddress
		}
		return f.resolved[0], m.whyNot(f.resolved[0], port)
	}
	for _, name := range f.asked {
		if !slices.Contains(f.resolved, name) {
			return name, WrongName
		} else if !permitted(name) {
			return name, m.whyNot(name, port)
		}
	}
	if f.hidden && !m.doc.AllowECH {
		return f.hostLocked(), HiddenName
	}
	return f.hostLocked(), f.flaw
}

// whyNot takes a name that is not allowed on the port.
func (m *Matcher) whyNot(name string, port uint16) Reason {
	reason := m.judgeName(name, port)
	if reason == NotAllowed && m.judgeQuery(name) == "" {
		return WrongPort
	}
	return reason
}

func (f *Flow) hostLocked() string {
	if len(f.asked) > 0 && slices.Contains(f.resolved, f.asked[0]) {
		return f.asked[0]
	} else if len(f.resolved) > 0 {
		return f.resolved[0]
	}
	return f.to.Addr().String() // a name that did not lead there is only the guest's word
}

// Count adds payload to the flow's record. The first call records the flow as reached.
func (f *Flow) Count(sent, received int) {
	e := f.entry.Load()
	if e == nil {
		if e = f.enter(); e == nil {
			return
		}
	}
	e.sent.Add(int64(sent))
	e.received.Add(int64(received))
	f.guard.changed(Minor)
}

func (f *Flow) enter() *entry {
	f.guard.mu.Lock()
	defer f.guard.mu.Unlock()
	if f.entry.Load() == nil && !f.Refused() {
		f.entry.Store(f.guard.countLocked(Destination{Host: f.hostLocked(), Port: f.to.Port(), Protocol: f.protocol}, f.to.Addr()))
	}
	return f.entry.Load()
}

// End forgets the flow. It may be repeated.
func (f *Flow) End() {
	f.guard.mu.Lock()
	defer f.guard.mu.Unlock()
	delete(f.guard.flows, f)
	f.end(nil)
}
