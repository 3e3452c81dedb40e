package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"
)

const machinesPath = "/v1/sprites"

// State is where a machine is in its lifecycle.
type State string

// The states of a machine. Any use of a machine makes it Running.
const (
	Running    State = "running"
	Paused     State = "paused"     // frozen in the host's memory
	Hibernated State = "hibernated" // its memory is in a snapshot on disk
	Stopped    State = "stopped"    // only its disk is left

	// Unreachable stands for any of those while the machine's node, in a cluster, does not answer.
	Unreachable State = "unreachable"
)

// Isolation is the boundary between a machine and its host.
type Isolation string

// The boundaries.
const (
	VM     Isolation = "vm"
	GVisor Isolation = "gvisor"
)

// MachineInfo describes a machine at one moment.
type MachineInfo struct {
	ID              string            `json:"id"`
	Name            string            `json:"name"`
	Organization    string            `json:"organization"`
	State           State             `json:"state"`
	Isolation       Isolation         `json:"isolation"`
	IsolationReason string            `json:"isolation_reason"`
	Image           string            `json:"image"`
	CPUs            int               `json:"cpus"`
	MemoryBytes     int64             `json:"memory_bytes"`
	DiskBytes       int64             `json:"disk_bytes"`
	Processes       int               `json:"processes"` // the limit
	Env             map[string]string `json:"environment,omitempty"`
	Labels          []string          `json:"labels"`
	Parent          string            `json:"parent,omitempty"` // the machine that this one was forked from
	Created         time.Time         `json:"created_at"`
	Updated         time.Time         `json:"updated_at"`
	LastRunning     time.Time         `json:"last_running_at,omitzero"`

	Pending         Size        `json:"pending,omitzero"` // what waits for the next boot
	URL             string      `json:"url"`
	URLSettings     URLSettings `json:"url_settings"`
	SelfForks       int         `json:"self_forks"` // see [Allowance]
	SelfCheckpoints int         `json:"self_checkpoints"`
	NextWake        time.Time   `json:"next_wake_at,omitzero"` // when a cron entry is next due

	Volumes  []Attachment `json:"volumes,omitempty"`
	Networks []string     `json:"networks,omitempty"` // the private networks that it is on
	Sandbox  *SandboxInfo `json:"sandbox,omitempty"`  // nil for any other machine

	Node   string        `json:"node,omitempty"`   // empty unless the server is a cluster
	Backup *BackupStatus `json:"backup,omitempty"` // nil on a server without an object store
	Region string        `json:"region,omitempty"`
	// UnreachableSince is when the node of an [Unreachable] machine was last heard of.
	UnreachableSince time.Time `json:"unreachable_since,omitzero"`
	// Failover is nil unless it has had one.
	Failover *Failover `json:"failover,omitempty"`

	// Creator and CreatorToken are the name and the id of the token that made it.
	Creator      string `json:"creator"`
	CreatorToken string `json:"creator_token,omitempty"`
	CreatorEmail string `json:"creator_email,omitempty"`
}

// URLAuth says who may use a machine's URL.
type URLAuth string

// A URL is private unless its owner says otherwise.
const (
	URLPrivate URLAuth = "sprite"
	URLPublic  URLAuth = "public"
)

// URLSettings are those of a machine's URL.
type URLSettings struct {
	Auth URLAuth `json:"auth,omitempty"`
	// PrivateAccess says who of the organization opens its private URLs: "admins",
	// "members", or with viewers "org_users". Empty means "members".
	PrivateAccess string `json:"private_access,omitempty"`
}

// Allowance is what a machine may do to itself. A nil field is left as it is, or
// to the server's default.
type Allowance struct {
	// SelfForks bounds the copies that the machine and those copies may make.
	SelfForks *int `json:"self_forks,omitempty"`
	// SelfCheckpoints bounds the checkpoints that it may keep of itself.
	SelfCheckpoints *int `json:"self_checkpoints,omitempty"`
}

// MachineOptions describes a new machine. A zero field takes the server's
// default.
type MachineOptions struct {
	Image       string            `json:"image,omitempty"`
	Isolation   Isolation         `json:"isolation,omitempty"`
	CPUs        int               `json:"cpus,omitempty"`
	MemoryBytes int64             `json:"memory_bytes,omitempty"`
	DiskBytes   int64             `json:"disk_bytes,omitempty"`
	Processes   int               `json:"processes,omitempty"`
	Env         map[string]string `json:"environment,omitempty"` // given to every command
	Labels      []string          `json:"labels,omitempty"`
	URLSettings URLSettings       `json:"url_settings,omitzero"`
	Volumes     []Mount           `json:"volumes,omitempty"`
	Networks    []string          `json:"networks,omitempty"` // private networks to join
	// Region and Node say where it goes. Only the operator may name a node.
	Region string `json:"region,omitempty"`
	Node   string `json:"node,omitempty"`
	// NetworkPolicy is in force from its first instant. Without one, it follows its organization's.
	NetworkPolicy *NetworkPolicy `json:"network_policy,omitempty"`
	Allowance
	// BuildProgress receives the progress of the image's build, if it needs one.
	BuildProgress io.Writer `json:"-"`
}

// CreateMachine makes a machine and returns once it takes commands. The first one
// on the image dev waits some minutes for that to be built.
func (c *Client) CreateMachine(ctx context.Context, name string, options MachineOptions) (MachineInfo, error) {
	body := struct {
		Name string `json:"name"`
		MachineOptions
	}{name, options}
	create := request{method: http.MethodPost, path: machinesPath, json: body}
	if options.BuildProgress != nil {
		return c.createWatching(ctx, create, options)
	}
	return fetchTimedMachine(ctx, c, create)
}

// ListOptions narrows [Client.ListMachines].
type ListOptions struct {
	Prefix string // of the name
}

// ListMachines returns every matching machine, in order of name. It wakes none.
func (c *Client) ListMachines(ctx context.Context, options ListOptions) ([]MachineInfo, error) {
	all := []MachineInfo{}
	page := MachinePageOptions{Prefix: options.Prefix}
	for {
		p, err := c.ListMachinePage(ctx, page)
		if err != nil {
			return nil, err
		}
		all = append(all, p.Machines...)
		if p.Next == "" {
			return all, nil
		}
		page.After = p.Next
	}
}

// Machine is a handle on the machine of a given name. It is safe for concurrent
// use.
type Machine struct {
	client *Client
	name   string
}

// Machine returns a handle, without checking that the machine exists.
func (c *Client) Machine(name string) *Machine { return &Machine{client: c, name: name} }

// Name returns the machine's name.
func (m *Machine) Name() string { return m.name }

func (m *Machine) path(rest string) string { return machinesPath + "/" + url.PathEscape(m.name) + rest }

// Info describes the machine without waking it.
func (m *Machine) Info(ctx context.Context) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodGet, path: m.path("")})
}

// SetLabels replaces all of the machine's labels.
func (m *Machine) SetLabels(ctx context.Context, labels []string) (MachineInfo, error) {
	body := struct {
		Labels []string `json:"labels"`
	}{append([]string{}, labels...)}
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPut, path: m.path(""), json: body})
}

// SetAllowance changes what the machine may do to itself.
func (m *Machine) SetAllowance(ctx context.Context, allowance Allowance) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPut, path: m.path(""), json: allowance})
}

// Destroy deletes the machine with its disk and checkpoints.
func (m *Machine) Destroy(ctx context.Context) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.path("")})
}

// Pause freezes the machine in the host's memory until its next use.
func (m *Machine) Pause(ctx context.Context) (MachineInfo, error) { return m.move(ctx, "/pause") }

// Hibernate saves the machine's memory to disk until its next use.
func (m *Machine) Hibernate(ctx context.Context) (MachineInfo, error) {
	return m.move(ctx, "/hibernate")
}

// Wake makes the machine run. Commands and file calls do so by themselves.
func (m *Machine) Wake(ctx context.Context) (MachineInfo, error) {
	return fetchTimedMachine(ctx, m.client, request{method: http.MethodPost, path: m.path("/wake")})
}

// Stop ends the machine's processes and keeps its disk.
func (m *Machine) Stop(ctx context.Context) (MachineInfo, error) { return m.move(ctx, "/stop") }

// Restart stops the machine and boots it from its disk.
func (m *Machine) Restart(ctx context.Context) (MachineInfo, error) { return m.move(ctx, "/restart") }

func (m *Machine) move(ctx context.Context, route string) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPost, path: m.path(route)})
}

// ForkOptions describes the copies that [Machine.Fork] makes.
type ForkOptions struct {
	Names []string `json:"names"`
	// DiskOnly boots the copies from the disk, without the source's processes.
	DiskOnly bool `json:"disk_only,omitempty"`
	// Checkpoint is the id of one to copy, in place of the machine as it is.
	Checkpoint string `json:"-"`
}

// Fork copies the machine's disk and memory, at one instant, into new machines.
// It makes all of them or none.
func (m *Machine) Fork(ctx context.Context, options ForkOptions) ([]MachineInfo, error) {
	type answer struct {
		Machines []MachineInfo `json:"sprites"`
		timed
	}
	path := m.path("/fork")
	if options.Checkpoint != "" && options.Checkpoint != Current {
		path = m.checkpointPath(options.Checkpoint) + "/fork"
	}
	a, err := sendTimed(ctx, m.client, request{method: http.MethodPost, path: path, json: options}, fetch[answer])
	return a.Machines, err
}

// Event is something that happened to a machine, such as a crash.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Message string    `json:"message"`
}

// Events returns the machine's latest events, oldest first, without waking it.
func (m *Machine) Events(ctx context.Context) ([]Event, error) {
	type answer struct {
		Events []Event `json:"events"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/events")})
	return a.Events, err
}
