package console

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
)

const (
	// changeInterval is the least time between two messages, so that a busy server
	// does not have its pages drawn without pause.
	changeInterval = 500 * time.Millisecond
	// heartbeat keeps proxies from closing the socket, and finds a browser that has gone.
	heartbeat = 25 * time.Second
)

func (c *console) liveRoutes() []route { return []route{{"GET /changes", c.sendChanges}} }

// changes collects the names of machines that a principal sees.
type changes struct {
	principal auth.Principal
	ready     chan struct{}

	mu    sync.Mutex
	names map[string]bool
}

func (cs *changes) note(change machine.Change) {
	for _, m := range []machine.Info{change.Before, change.After} {
		if m.Org != cs.principal.Org || !cs.principal.Sees(m.Name, m.Labels) {
			continue
		}
		cs.mu.Lock()
		cs.names[m.Name] = true
		cs.mu.Unlock()
		select {
		case cs.ready <- struct{}{}:
		default:
		}
	}
}

func (cs *changes) take() []string {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	defer clear(cs.names)
	return slices.Sorted(maps.Keys(cs.names))
}

// sendChanges tells a page which machines have changed, as names between spaces. The
// page then asks again for what it shows of them.
func (c *console) sendChanges(w http.ResponseWriter, r request) error {
	if err := r.principal.Authorize(auth.Read, auth.Target{}); err != nil {
		return err
	}
	cs := &changes{principal: r.principal, ready: make(chan struct{}, 1), names: map[string]bool{}}
	watching, lost := context.WithCancel(r.Context()) // the page then connects again, and draws itself anew
	defer lost()
	defer c.Machines.Watch(cs.note)()
	defer c.Router.WatchOthers(watching, r.principal.Org, cs.note, lost)()
	conn := accept(w, r)
	if conn == nil {
		return nil
	}
	defer func() { _ = conn.CloseNow() }()
	ctx, cancel := context.WithCancel(conn.CloseRead(watching))
	defer cancel()
	defer context.AfterFunc(r.principal.Valid(), cancel)()
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(heartbeat):
			err = within(ctx, heartbeat, conn.Ping)
		case <-cs.ready:
			err = within(ctx, heartbeat, func(ctx context.Context) error {
				return conn.Write(ctx, websocket.MessageText, []byte(strings.Join(cs.take(), " ")))
			})
			select {
			case <-ctx.Done():
			case <-time.After(changeInterval):
			}
		}
	}
	return nil
}

func within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}
