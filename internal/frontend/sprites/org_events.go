package sprites

import (
	"math"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	maxEventTail = 10_000
	// eventBatch bounds what a stream holds for a reader that has stopped.
	eventBatch = 200
)

// eventHeartbeat has the id after which a client resumes.
type eventHeartbeat struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	Type string    `json:"type"`
}

// eventCursor puts a cursor where a request wants to begin.
func (a *api) eventCursor(r request) (_ *journal.Cursor, follow bool, _ error) {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	after, tail, follow := p.Count("after", math.MaxInt64), p.Count("tail", maxEventTail), p.Flag("follow", false)
	if p.Get("after") != "" && p.Get("tail") != "" {
		p.Fail("after and tail both say where to begin; give one")
	}
	if p.Get("tail") == "" && !follow {
		tail = auditPageSize
	}
	if p.Err != nil {
		return nil, false, p.Err
	}
	types, err := journal.ParseTypes(p.Values["type"]...)
	if err != nil {
		return nil, false, err
	}
	name := p.Get("machine")
	wanted := func(e journal.Event) bool {
		if e.Machine == "" { // it may tell of any machine, as the meeting of a limit does
			return e.Type == journal.Lost || types.Match(e.Type) && name == "" && !r.principal.Scoped()
		}
		return types.Match(e.Type) && (name == "" || e.Machine == name) && r.principal.Sees(e.Machine, e.Labels)
	}
	var cursor *journal.Cursor
	if p.Get("after") != "" {
		cursor, err = a.Journal.Records.After(r.Context(), r.principal.Org, after, wanted)
	} else {
		cursor, err = a.Journal.Records.Tail(r.Context(), r.principal.Org, int(tail), wanted)
	}
	return cursor, follow, err
}

// streamEvents sends the events that have happened, a heartbeat, and then perhaps
// those that happen.
func (a *api) streamEvents(w http.ResponseWriter, r request) error {
	cursor, follow, err := a.eventCursor(r)
	if err != nil {
		return err
	}
	ctx, records, org := r.Context(), a.Journal.Records, r.principal.Org
	changed := records.Changed(org)
	events, more, err := cursor.Next(ctx, eventBatch)
	if err != nil {
		return err
	}
	control := http.NewResponseController(w)
	ticker := time.NewTicker(keepalivePeriod)
	defer ticker.Stop()
	for caughtUp, beat := false, false; err == nil; {
		writeLines(w, events...)
		if beat || !caughtUp && !more {
			writeLines(w, eventHeartbeat{ID: cursor.Position, Time: time.Now().UTC(), Type: "heartbeat"})
		}
		if caughtUp, beat = caughtUp || !more, false; caughtUp && !follow {
			return nil
		}
		if control.Flush() != nil {
			break
		}
		if more {
			changed = closedChannel()
		}
		select {
		case <-changed:
		case <-ticker.C:
			beat = true
		case <-ctx.Done():
		case <-a.Journal.Stopping:
			panic(http.ErrAbortHandler)
		}
		changed = records.Changed(org)
		if err = ctx.Err(); err == nil {
			events, more, err = cursor.Next(ctx, eventBatch)
		}
	}
	// A client must not take the break for the end. It learns the cause when it resumes.
	panic(http.ErrAbortHandler)
}

func closedChannel() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}
