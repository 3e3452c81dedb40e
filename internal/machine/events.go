package machine

import (
	"context"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

const keptEvents = 100

// The types of event.
const (
	eventCrashed          = "crashed"
	eventSnapshotUnusable = "snapshot_unusable"
	eventSyncFailed       = "sync_failed"
	eventOutOfSpace       = "out_of_space"
	eventAutosaveFailed   = "checkpoint_failed"
	eventResizeFailed     = "resize_failed"
	eventFailed           = "operation_failed"
)

// Event is something that happened to a machine which its user did not ask for.
type Event struct {
	Time          time.Time
	Type, Message string
}

// Events returns the latest events of any node's machine, oldest first.
func (mg *Manager) Events(ctx context.Context, ref Ref) ([]Event, error) {
	info, err := mg.Locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	rows, err := mg.cfg.Store.Read.ListEvents(ctx, info.ID)
	events := make([]Event, len(rows))
	for i, row := range rows {
		events[i] = Event{Time: store.TimeOf(row.CreatedAt), Type: row.Type, Message: row.Message}
	}
	return events, err
}

// event tells the user. The cause, which may hold host details, goes to the log.
func (m *machine) event(ctx context.Context, kind string, cause error, message string) {
	log := m.log
	if cause != nil {
		log = log.With("cause", cause)
	}
	log.Warn(message, "event", kind)
	m.emit("machine."+kind, message, nil)
	if err := m.mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return recordEvent(ctx, q, m.row.ID, kind, message) }); err != nil {
		m.log.Error("cannot record an event", "error", err)
	}
}

func recordEvent(ctx context.Context, q *store.Queries, machineID, kind, message string) error {
	position, err := q.InsertEvent(ctx, store.InsertEventParams{Machine: machineID, Type: kind, Message: message, CreatedAt: time.Now().UnixMilli()})
	if err != nil {
		return err
	}
	return q.DeleteEventsUpTo(ctx, store.DeleteEventsUpToParams{Machine: machineID, Position: position - keptEvents})
}

// emit adds to the organization's events. It needs no turn and does not wait, but
// takes the machine's mu.
func (m *machine) emit(kind, message string, detail journal.Detail) {
	m.mg.emit(m.info(), kind, message, detail)
}

func (mg *Manager) emit(of Info, kind, message string, detail journal.Detail) {
	if hidden(of.Name) {
		return
	}
	mg.cfg.Journal.Emit(journal.Event{
		Org: of.Org, Machine: of.Name, MachineID: of.ID, Labels: of.Labels, Type: kind, Message: message, Detail: detail,
	})
}

// failed turns an error into one that the user may see, and keeps an event of it.
func (m *machine) failed(ctx context.Context, verb string, err error) error {
	if err == nil || fault.KindOf(err) != fault.Internal {
		return err
	}
	message := fmt.Sprintf("could not %s %q, and nothing on its disk was lost; the server's log has the cause", verb, m.ref.Name)
	m.event(ctx, eventFailed, err, message)
	return fault.New(fault.Internal, "%s", message)
}
