package ingress

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/sandbox"
	"github.com/roostvm/roost/internal/wire"
)

// Anyone can ask for a name in a TLS handshake, and a guest can open any number of
// ports, but a certificate authority issues only so many certificates a week.
const (
	newPortNames = 8 // for one machine in a window
	nameWindow   = 7 * 24 * time.Hour
	peekTimeout  = 5 * time.Second
)

// rations counts the ports that were allowed a new certificate.
type rations struct {
	mu    sync.Mutex
	given map[target]time.Time
}

func (r *rations) take(t target, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.given, func(_ target, at time.Time) bool { return now.Sub(at) > nameWindow })
	if _, ok := r.given[t]; ok {
		return true
	}
	used := 0
	for other := range r.given {
		if other.Ref == t.Ref {
			used++
		}
	}
	if used >= newPortNames {
		return false
	}
	if r.given == nil {
		r.given = map[target]time.Time{}
	}
	r.given[t] = now
	return true
}

// AllowCertificate says why a host name should have no certificate, if it should
// not. held says that it has had one. It wakes no machine.
func (in *Ingress) AllowCertificate(ctx context.Context, name string, held bool) error {
	t, forMachine := in.target(name)
	at, err := in.find(ctx, t)
	t, door := at.target, at.door
	switch {
	case name == in.Site.Domain:
		return nil
	case err != nil:
		return err
	case !forMachine || door.ID == "" || name != in.Site.hostOf(t) || len(t.label()) > maxLabel:
		return fmt.Errorf("%.300q is no machine's host", name)
	case t.port == 0 || held || t.byID && sandbox.HostServes(t.port):
		return nil
	case slices.ContainsFunc(in.Grants.Shares(door.ID), func(g *auth.Grant) bool { return g.Port == t.port }):
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, peekTimeout)
	defer cancel()
	var ports []wire.Port
	if at.away.ID == "" {
		ports, err = in.Machines.PeekPorts(ctx, t.Ref)
	} else {
		ports, err = in.Router.PeekPorts(ctx, at.away)
	}
	switch {
	case err != nil:
		return fmt.Errorf("a port gets its first certificate while it is open: %w", err)
	case !slices.ContainsFunc(ports, func(p wire.Port) bool { return p.Port == t.port }):
		return fmt.Errorf("nothing listens on port %d in %s", t.port, t.Name)
	case !in.rations.take(t, time.Now()):
		return fmt.Errorf("%d ports of %s have had a new certificate this week; a share link for the port lifts the limit", newPortNames, t.Name)
	}
	return nil
}
