// Package session runs the guest's commands and keeps their output and input in
// step with clients that come and go.
package session

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// DefaultReturnGrace is how long a vanished client's place is kept.
	DefaultReturnGrace = 15 * time.Second

	// Ended commands are forgotten, oldest first, beyond these bounds. Those with
	// a client that is attached or expected back are spared.
	maxEnded      = 128
	maxEndedBytes = 16 << 20
)

// Config is what a Table needs.
type Config struct {
	Spawner *proc.Spawner
	// User returns who a command runs as, unless it or the image names another.
	User func() account.User
	// Accounts is where those others are found.
	Accounts *account.Database
	// Linked reports whether a host is connected. No client can come back while
	// none is, so the limits on its absence do not run.
	Linked func() bool
	// Sandboxed says that the kernel is gVisor.
	Sandboxed bool
	// ReturnGrace defaults to DefaultReturnGrace.
	ReturnGrace time.Duration
	// Root is put before the paths of the logs. In a guest it is empty.
	Root string
}

// Table holds the commands that run or have lately ended.
type Table struct {
	config   Config
	defaults atomic.Pointer[Defaults]
	logs     logShelf
	profiles profiles

	mu       sync.Mutex
	lastID   uint64
	sessions []*session // oldest first
	ended    []*session // in order of ending
	// started maps a client's name to the command that it started.
	started map[string]*start
}

// start lets a retry wait for the first attempt.
type start struct {
	done    chan struct{}
	session *session // nil if it failed; guarded by the table's mutex
}

// NewTable returns an empty table.
func NewTable(config Config) *Table {
	config.ReturnGrace = cmp.Or(config.ReturnGrace, DefaultReturnGrace)
	t := &Table{config: config, logs: logShelf{root: config.Root}, profiles: profiles{root: config.Root}, started: map[string]*start{}}
	t.SetDefaults(Defaults{})
	return t
}

// Disown forgets every client. Commands go on, with no limit after a disconnect.
func (t *Table) Disown() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.started)
	for _, s := range t.sessions {
		s.disown()
	}
}

// Start runs a command and attaches to it. If the client has started one
// before, it attaches to that one.
func (t *Table) Start(cmd wire.Command, req wire.Attach) (*Attachment, error) {
	attempt, earlier := t.claim(req.Client)
	if earlier != nil {
		return earlier.attach(req)
	}
	var a *Attachment
	s, err := t.start(cmd, nil, func(s *session) (err error) {
		// An offset has no meaning for a command that is only now starting.
		a, err = s.attach(wire.Attach{Client: req.Client})
		return err
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if attempt.session = s; s == nil {
		delete(t.started, req.Client)
	}
	close(attempt.done)
	return a, err
}

// claim returns either the command that client has started, or a new attempt.
func (t *Table) claim(client string) (*start, *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for other := t.started[client]; other != nil; other = t.started[client] {
		if other.session != nil {
			return nil, other.session
		}
		t.mu.Unlock()
		<-other.done
		t.mu.Lock()
	}
	attempt := &start{done: make(chan struct{})}
	if client != "" {
		t.started[client] = attempt
	}
	return attempt, nil
}

// StartDetached runs a command that has no client, and so no limit after a
// disconnect until one has come and gone.
func (t *Table) StartDetached(cmd wire.Command) (wire.SessionInfo, error) {
	s, err := t.start(cmd, nil, func(*session) error { return nil })
	if err != nil {
		return wire.SessionInfo{}, err
	}
	return s.describe(), nil
}

// start calls first before any output is read, so that none can be dropped. listing is
// nil for a command that is not to be found by its pid.
func (t *Table) start(cmd wire.Command, listing *wire.Process, first func(*session) error) (*session, error) {
	user, err := t.userFor(cmd)
	if err != nil {
		return nil, err
	}
	l, err := newLaunch(cmd, user, t.defaults.Load())
	if err != nil {
		return nil, err
	}
	if listing != nil {
		l.adaptShell(&t.profiles)
	}
	s := newSession(t, l)
	if err := s.spawn(l); err != nil {
		return nil, err
	}
	if listing != nil && s.process != nil {
		s.listing, listing.PID = listing, s.process.PID
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	s.info.ID = strconv.FormatUint(t.lastID, 10)
	s.log = t.logs.logFor(s.info, user)
	t.sessions = append(t.sessions, s)
	err = first(s)
	go func() {
		if s.process != nil {
			s.run(l.Timeout)
		}
		t.retire(s)
	}()
	return s, err
}

// retire notes that s has ended, and forgets what is beyond the bounds.
func (t *Table) retire(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = append(t.ended, s)
	var count, bytes int64
	for i, s := range slices.Backward(t.ended) {
		s.mu.Lock()
		size, held := s.output.size(), s.heldLocked()
		s.mu.Unlock()
		if count, bytes = count+1, bytes+size; !held && (count > maxEnded || bytes > maxEndedBytes) {
			t.ended = slices.Delete(t.ended, i, i+1)
			t.forgetLocked(s)
		}
	}
}

func (t *Table) forgetLocked(s *session) {
	t.sessions = slices.DeleteFunc(t.sessions, func(other *session) bool { return other == s })
	for client, attempt := range t.started {
		if attempt.session == s {
			delete(t.started, client)
		}
	}
}

func (t *Table) find(id string) (*session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		if s.info.ID == id {
			return s, nil
		}
	}
	return nil, &wire.Error{Code: wire.CodeNoSession, Message: fmt.Sprintf("there is no session %.32q", id)}
}

// Attach joins a command.
func (t *Table) Attach(id string, req wire.Attach) (*Attachment, error) {
	s, err := t.find(id)
	if err != nil {
		return nil, err
	}
	return s.attach(req)
}

// List describes the commands, oldest first.
func (t *Table) List() []wire.SessionInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	infos := make([]wire.SessionInfo, len(t.sessions))
	for i, s := range t.sessions {
		infos[i] = s.describe()
	}
	return infos
}

// Processes lists the live processes of a command. An unknown one has none.
func (t *Table) Processes(id string) []int {
	s, err := t.find(id)
	if err != nil || s.process == nil {
		return nil
	}
	return s.process.Descendants()
}

// Signal signals a command's process group.
func (t *Table) Signal(id, name string) error {
	signal, err := proc.ParseSignal(name)
	if err != nil {
		return err
	}
	s, err := t.find(id)
	if err != nil {
		return err
	}
	return s.signal(signal)
}

// Kill signals a command and its descendants, with SIGTERM if name is empty, and
// kills what is left of them after grace.
func (t *Table) Kill(id, name string, grace time.Duration) (wire.KillResult, error) {
	signal, err := proc.ParseSignal(cmp.Or(name, "TERM"))
	if err != nil {
		return wire.KillResult{}, err
	}
	s, err := t.find(id)
	if err != nil {
		return wire.KillResult{}, err
	}
	return s.terminate(signal, grace)
}
