package machine

import (
	"context"
	"encoding/json"
	"time"

	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/store"
)

// Ref names a machine.
type Ref struct {
	Org, Name string
	// ID, if set, rules out any other machine of that name.
	ID string
}

// Info describes a machine.
type Info struct {
	ID, Name, Org string
	State         State
	// Node is the one that has the machine.
	Node string

	Isolation, IsolationReason string
	Image                      string
	CPUs                       int
	MemoryBytes, DiskBytes     int64
	// Pending is the size that waits for the next boot. Its other fields are zero.
	Pending   Size
	Processes int
	Env       map[string]string
	Labels    []string
	// Parent is the name that a fork's source had.
	Parent string
	// Creator names the token that made the machine or, if the machine is a fork from
	// inside, its source. The other two are the ids of that token and of its user.
	Creator, CreatorToken, CreatorUser string
	SelfForks, SelfCheckpoints         int
	URL                                URLSettings
	Privileges                         Privileges
	Resources                          Resources
	// Volumes are those that it has, and those that wait for its next boot.
	Volumes []Attachment
	// Networks are the private networks that it is on.
	Networks []string
	// BootID changes when the machine's processes are lost or replaced, but not in a sleep.
	BootID string
	// NextWake is when a cron entry is next due, or zero.
	NextWake time.Time
	// Sandbox is nil for any other machine.
	Sandbox *Sandbox

	// The last two are zero until the machine has been in that state.
	Created, Updated, LastRunning, LastPaused time.Time
}

// record needs no turn, and takes the machine's mu.
func (m *machine) record() store.Machine {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.row
}

func (m *machine) info() Info { return infoOf(m.record()) }

func infoOf(row store.Machine) Info {
	return Info{
		ID: row.ID, Name: row.Name, Org: row.Org, State: State(row.State), Node: row.Node,
		Isolation: row.Isolation, IsolationReason: row.IsolationReason, Image: row.Image,
		CPUs: int(row.CPUs), MemoryBytes: row.MemoryBytes, DiskBytes: row.DiskBytes, Processes: int(row.Processes),
		Env: decode[map[string]string](row.Environment), Labels: decode[[]string](row.Labels), Parent: row.Parent,
		Pending: pendingOf(row), Privileges: decode[Privileges](row.Privileges), Resources: decode[Resources](row.Resources),
		Creator: row.Creator, CreatorToken: row.CreatorToken, CreatorUser: row.CreatorUser,
		SelfForks: int(row.SelfForks), SelfCheckpoints: int(row.SelfCheckpoints),
		URL: URLSettings{Auth: row.URLAuth, PrivateAccess: row.URLPrivateAccess}, BootID: row.BootID, NextWake: store.TimeOf(row.WakeAt),
		Volumes: attachmentsOf(row), Created: store.TimeOf(row.CreatedAt), Updated: store.TimeOf(row.UpdatedAt),
		LastRunning: store.TimeOf(row.LastRunningAt), LastPaused: store.TimeOf(row.LastPausedAt), Networks: networksOf(row),
		Sandbox: sandboxOf(row),
	}
}

// column is what the JSON columns hold. Encoding one cannot fail, and only
// encode writes them.
type column interface {
	map[string]string | []string | Privileges | Resources | image.Config | Sandbox
}

func encode[T column](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func decode[T column](text string) (value T) {
	_ = json.Unmarshal([]byte(text), &value)
	return value
}

// Get describes a machine, without waking it or keeping it awake.
func (mg *Manager) Get(_ context.Context, ref Ref) (Info, error) {
	m, err := mg.find(ref)
	if err != nil {
		return Info{}, err
	}
	return m.info(), nil
}
