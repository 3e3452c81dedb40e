package sprites

import (
	"context"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

// maxUnsentChanges is how far the reader of a watch may fall behind.
const maxUnsentChanges = 4096

// stateLine is a line of the stream that follows machines. A heartbeat has a Type
// and no machine.
type stateLine struct {
	Type          string        `json:"type,omitempty"`
	Name          string        `json:"name,omitempty"`
	Status        string        `json:"status,omitempty"`
	LastRunningAt time.Time     `json:"last_running_at,omitzero"`
	LastWarmingAt time.Time     `json:"last_warming_at,omitzero"`
	Timestamp     time.Time     `json:"timestamp"`
	Org           counts        `json:"org"`
	ID            string        `json:"id,omitempty"`
	State         machine.State `json:"state,omitempty"`
}

func (a *api) toStateLine(m machine.Info) stateLine {
	m.State, _ = a.Router.StateOf(m)
	return stateLine{
		Name: m.Name, Status: statusByState[m.State], LastRunningAt: m.LastRunning.UTC(), LastWarmingAt: m.LastPaused.UTC(),
		Timestamp: time.Now().UTC(), ID: m.ID, State: m.State,
	}
}

func heartbeat() stateLine { return stateLine{Type: "heartbeat", Timestamp: time.Now().UTC()} }

// watchMachines sends each machine as it is, a heartbeat, and then every change of
// state. It wakes nothing.
func (a *api) watchMachines(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	who, prefix, limit := r.principal, p.Get("prefix"), int(p.Count("max_results", math.MaxInt32))
	if p.Err != nil {
		return p.Err
	}
	ctx, fellBehind := context.WithCancel(r.Context())
	defer fellBehind()
	changes := make(chan stateLine, maxUnsentChanges)
	shown := func(m machine.Info) bool {
		return m.Org == who.Org && strings.HasPrefix(m.Name, prefix) && who.Sees(m.Name, m.Labels)
	}
	tell := func(c machine.Change) {
		line := a.toStateLine(c.After)
		switch was, is := shown(c.Before), shown(c.After); {
		case was && !is: // or it has lost a label that the token needs, which looks the same
			line = stateLine{Name: c.Before.Name, ID: c.Before.ID, Status: "destroyed", Timestamp: line.Timestamp}
		case !is || was && c.Before.State == c.After.State:
			return
		}
		select {
		case changes <- line:
		default:
			fellBehind()
		}
	}
	// The watch comes before the list, so a change in between is told twice and not never.
	defer a.Machines.Watch(tell)()
	defer a.Router.WatchOthers(ctx, who.Org, tell, fellBehind)()
	lines, err := a.presentStates(ctx, who, prefix, limit)
	if err != nil {
		return err
	}

	control := http.NewResponseController(w)
	defer context.AfterFunc(ctx, func() { _ = control.SetWriteDeadline(time.Now()) })() // for a reader that has stopped
	ticker := time.NewTicker(keepalivePeriod)
	defer ticker.Stop()
	for lines = append(lines, heartbeat()); a.sendStates(ctx, w, who, lines) == nil; {
		select {
		case line := <-changes:
			lines = []stateLine{line}
			for range len(changes) {
				lines = append(lines, <-changes)
			}
		case <-ticker.C:
			lines = []stateLine{heartbeat()}
		case <-ctx.Done():
			lines = nil
		}
	}
	// The stream has no end, so a client must not take its break for one.
	panic(http.ErrAbortHandler)
}

// presentStates lists at most limit machines, or with 0 all of them.
func (a *api) presentStates(ctx context.Context, who auth.Principal, prefix string, limit int) (lines []stateLine, err error) {
	for options := (machine.ListOptions{Prefix: prefix}); ; options.After = lines[len(lines)-1].Name {
		page, err := a.Machines.List(ctx, who.Org, guard.Lists(who, options))
		if err != nil {
			return nil, err
		}
		lines = append(lines, jsonapi.Convert(page.Machines, a.toStateLine)...)
		if limit > 0 && len(lines) >= limit {
			return lines[:limit], nil
		}
		if !page.More {
			return lines, nil
		}
	}
}

func (a *api) sendStates(ctx context.Context, w http.ResponseWriter, who auth.Principal, lines []stateLine) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	page, err := a.Machines.List(ctx, who.Org, guard.Lists(who, machine.ListOptions{Limit: 1}))
	if err != nil {
		return err
	}
	for i := range lines {
		lines[i].Org = a.toCounts(who.Org, page)
	}
	writeLines(w, lines...)
	return http.NewResponseController(w).Flush()
}

func (a *api) toCounts(org string, page machine.Page) counts {
	byStatus := map[string]int{}
	for at, n := range page.Counts {
		byStatus[statusByState[a.stateAt(at)]] += n
	}
	return counts{Name: org, Running: byStatus["running"], Warm: byStatus["warm"], Cold: byStatus["cold"], countLimits: a.countLimits(org)}
}
