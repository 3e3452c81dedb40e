package machine

import (
	"context"
	"encoding/json"
	"strings"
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

func (m *machine) info() Info {
	m.mu.Lock()
	defer m.mu.Unlock()
	return infoOf(m.row)
}

func infoOf(row store.Machine) Info {
	return Info{
		ID: row.ID, Name: row.Name, Org: row.Org, State: State(row.State), Node: row.Node,
		Isolation: row.Isolation, IsolationReason: row.IsolationReason, Image: row.Image,
		CPUs: int(row.CPUs), MemoryBytes: row.MemoryBytes, DiskBytes: row.DiskBytes, Processes: int(row.Processes),
		Env: decode[map[string]string](row.Environment), Labels: decode[[]string](row.Labels), Parent: row.Parent,
		Pending: pendingOf(row), Privileges: decode[Privileges](row.Privileges), Resources: decode[Resources](row.Resources),
		Creator: row.Creator, CreatorToken: row.CreatorToken, CreatorUser: row.CreatorUser,
		SelfForks: int(row.SelfForks), SelfCheckpoints: int(row.SelfCheckpoints),
		URL: URLSettings{Auth: row.URLAuth, PrivateAccess: row.URLPrivateAccess}, BootID: row.BootID, NextWake: timeOf(row.WakeAt),
		Volumes: attachmentsOf(row), Created: timeOf(row.CreatedAt), Updated: timeOf(row.UpdatedAt),
		LastRunning: timeOf(row.LastRunningAt), LastPaused: timeOf(row.LastPausedAt), Networks: networksOf(row),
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

func timeOf(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds).UTC()
}

// Get describes a machine, without waking it or keeping it awake.
func (mg *Manager) Get(_ context.Context, ref Ref) (Info, error) {
	m, err := mg.find(ref)
	if err != nil {
		return Info{}, err
	}
	return m.info(), nil
}

// ListOptions selects a page of machines.
type ListOptions struct {
	// Prefix is how their names start, and After the last name of the page before.
	Prefix, After string
	// Limit is the page's size. Zero means the largest.
	Limit int
	// Only, if set, hides the other machines, from the counts too.
	Only func(name string, labels []string) bool
}

const maxPage = 1000

// Page is some of an organization's machines, in order of name.
type Page struct {
	Machines []Info
	More     bool
	// Counts covers all of the organization's machines.
	Counts map[StateOnNode]int
}

// StateOnNode is a machine's node, and the state that its record has.
type StateOnNode struct {
	Node  string
	State State
}

// List returns a page of the organization's machines.
func (mg *Manager) List(ctx context.Context, org string, opts ListOptions) (Page, error) {
	if opts.Only != nil {
		return mg.listOnly(ctx, org, opts)
	}
	counts, err := mg.cfg.Store.Read.CountMachines(ctx, org)
	if err != nil {
		return Page{}, err
	}
	page := Page{Counts: map[StateOnNode]int{}}
	for _, c := range counts {
		page.Counts[StateOnNode{c.Node, State(c.State)}] = int(c.Total)
	}
	if strings.Trim(opts.Prefix, nameCharacters) != "" {
		return page, nil // no name starts like that, and LIKE would find wildcards in it
	}
	if opts.Limit <= 0 || opts.Limit > maxPage {
		opts.Limit = maxPage
	}
	rows, err := mg.cfg.Store.Read.ListMachines(ctx, store.ListMachinesParams{
		Org: org, After: opts.After, Pattern: opts.Prefix + "%", MaxRows: int32(opts.Limit + 1),
	})
	if err != nil {
		return Page{}, err
	}
	page.More = len(rows) > opts.Limit
	for _, row := range rows[:min(len(rows), opts.Limit)] {
		page.Machines = append(page.Machines, infoOf(row))
	}
	return page, nil
}
