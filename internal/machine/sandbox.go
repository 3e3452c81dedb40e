package machine

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

// SandboxUser is who commands run as in a sandbox whose image names nobody.
const SandboxUser = "user"

// Sandbox is what makes a machine one. It is part of the machine's record, and is
// stored as JSON.
type Sandbox struct {
	ID string `json:"id"`
	// Template and Alias are the id and the name of what it was made from.
	Template string            `json:"template"`
	Alias    string            `json:"alias,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`

	// AutoPause has its timeout pause it instead of killing it, and AutoPauseDiskOnly
	// has that pause drop its memory.
	AutoPause         bool `json:"auto_pause,omitempty"`
	AutoPauseDiskOnly bool `json:"auto_pause_disk_only,omitempty"`
	// AutoResume lets any use end a pause that has kept the memory.
	AutoResume bool `json:"auto_resume,omitempty"`
	// Spared has the present timeout pause it, with its memory, in any case. It is set
	// by a resume on behalf of someone who did not ask for its end.
	Spared bool `json:"spared,omitempty"`
	// Timeout is the one that it was created with, which counts from when it was ready.
	Timeout time.Duration `json:"timeout"`

	// Holders are the ids of the tokens that were given a way in, the latest last.
	Holders []string       `json:"holders,omitempty"`
	Network SandboxNetwork `json:"network,omitzero"`

	// Deadline is when its timeout passes or, while it is held, when it was paused.
	Deadline time.Time `json:"-"`
	// Held says that it is paused: its clock stands still, and use does not wake it.
	Held bool `json:"-"`
}

// PausesAtDeadline reports whether it outlasts its present timeout.
func (s Sandbox) PausesAtDeadline() bool { return s.AutoPause || s.Spared }

func sandboxOf(row store.Machine) *Sandbox {
	if row.Sandbox == "" {
		return nil
	}
	s := decode[Sandbox](row.Sandbox)
	s.Deadline, s.Held = store.TimeOf(row.Deadline), row.Held
	return &s
}

func withSandbox(row store.Machine, s Sandbox) store.Machine {
	row.Sandbox, row.Deadline, row.Held = encode(s), s.Deadline.UnixMilli(), s.Held
	return row
}

// becomeSandbox is for a machine that is being born, and has not been launched.
func (m *machine) becomeSandbox(s *Sandbox) {
	if s == nil {
		return
	}
	row := m.row
	row.Sandbox, row.SelfForks, row.SelfCheckpoints = encode(*s), 0, 0
	// Copies and templates keep the user, since they keep that user's files.
	config := decode[image.Config](row.ImageConfig)
	config.User = cmp.Or(config.User, SandboxUser)
	row.ImageConfig = encode(config)
	m.publish(row)
}

// asSandboxes has fill make sandboxes of m's copies.
func (m *machine) asSandboxes(describe func(Info, string) *Sandbox, fill func(context.Context, []*machine) error) func(context.Context, []*machine) error {
	return func(ctx context.Context, born []*machine) error {
		for _, child := range born {
			child.becomeSandbox(describe(m.info(), child.ref.Name))
		}
		return fill(ctx, born)
	}
}

// startClock gives a newborn sandbox its deadline, which a slow boot must not use up.
func startClock(row store.Machine) store.Machine {
	if s := sandboxOf(row); s != nil {
		row.Deadline = time.Now().Add(s.Timeout).UnixMilli()
	}
	return row
}

// environmentOf returns the variables of the machine's commands. A sandbox's own are not
// stored with the others, so no copy and no template carries its source's.
func environmentOf(row store.Machine) map[string]string {
	values := decode[map[string]string](row.Environment)
	s := sandboxOf(row)
	if s == nil {
		return values
	}
	all := map[string]string{}
	maps.Copy(all, values)
	all["E2B_SANDBOX"], all["E2B_SANDBOX_ID"], all["E2B_TEMPLATE_ID"] = "true", s.ID, s.Template
	return all
}

// accountOf returns the account that the agent makes if the image lacks it.
func accountOf(row store.Machine) wire.Account {
	if row.Sandbox == "" {
		return wire.Account{}
	}
	return wire.Account{Name: SandboxUser, Sudo: true}
}

// refuseSandbox keeps code in a sandbox from leaving anything that outlasts it.
func (m *machine) refuseSandbox() error {
	if m.info().Sandbox == nil {
		return nil
	}
	return fault.New(fault.Forbidden, "a sandbox cannot fork, checkpoint or restore itself; do that from outside, with the SDK's fork or createSnapshot")
}

// diskOnlyInSDK ends advice to copy only the disk, for which E2B's API has no flag.
func (m *machine) diskOnlyInSDK() string {
	if m.row.Sandbox == "" {
		return ""
	}
	return "; with E2B's SDKs, first pause it with keepMemory: false"
}

// Sandboxes describes the sandboxes of all organizations, in no order.
func (mg *Manager) Sandboxes() (all []Info) {
	for _, row := range mg.rows() {
		if row.Sandbox != "" && row.Intent != intentCreate {
			all = append(all, infoOf(row))
		}
	}
	return all
}

// inSandbox runs f in a sandbox's turn, with a copy of its record.
func (mg *Manager) inSandbox(ctx context.Context, ref Ref, f func(context.Context, *machine, Sandbox) error) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		s := sandboxOf(m.row)
		if s == nil {
			return fault.New(fault.Invalid, "the machine %q is not a sandbox", m.ref.Name)
		}
		return f(ctx, m, *s)
	})
}

// ChangeSandbox changes a sandbox's record in its turn, so that no timeout comes between
// what change sees and what it decides. It neither pauses nor resumes.
func (mg *Manager) ChangeSandbox(ctx context.Context, ref Ref, change func(*Sandbox) error) error {
	_, err := mg.inSandbox(ctx, ref, func(ctx context.Context, m *machine, s Sandbox) error {
		if err := change(&s); err != nil {
			return err
		}
		s.Held = m.row.Held
		return m.saveSandbox(ctx, s)
	})
	return err
}

// slightShift is the most of a deadline that a power cut may cost. Clients connect before
// each command, and must not wait for the disk each time.
const slightShift = time.Minute

func (m *machine) saveSandbox(ctx context.Context, s Sandbox) error {
	row := withSandbox(m.row, s)
	if row == m.row {
		return nil
	}
	if row.Sandbox != m.row.Sandbox || row.Held != m.row.Held || s.Deadline.Sub(store.TimeOf(m.row.Deadline)).Abs() > slightShift {
		return m.commit(ctx, row)
	}
	return m.saveQuickly(ctx, row)
}

// saveQuickly is commit for a change that a power cut may undo.
func (m *machine) saveQuickly(ctx context.Context, row store.Machine) error {
	err := m.mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error { return q.SaveMachine(ctx, row) })
	if err == nil {
		m.publish(row)
	}
	return err
}

// announceEnd says why a sandbox is gone.
func (mg *Manager) announceEnd(c Change) {
	reason, message := "killed", "the sandbox was killed on request"
	if c.Expired {
		reason, message = "timeout", "the sandbox was killed, because its timeout passed"
	}
	mg.emit(c.Before, "machine.destroyed", message, journal.Detail{"sandbox": c.Before.Sandbox.ID, "reason": reason})
}
