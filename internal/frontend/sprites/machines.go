package sprites

import (
	"context"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

// statusByState gives the Sprites word for each state.
var statusByState = map[machine.State]string{
	machine.Running:    "running",
	machine.Paused:     "warm",
	machine.Hibernated: "cold",
	machine.Stopped:    "cold",

	forward.Unreachable: "cold",
}

type sprite struct {
	ID            string            `json:"id"`
	Name          string            `json:"name"`
	Organization  string            `json:"organization"`
	Status        string            `json:"status"`
	URL           string            `json:"url"`
	URLSettings   urlSettings       `json:"url_settings"`
	Config        spriteConfig      `json:"config"`
	Environment   map[string]string `json:"environment,omitempty"`
	Labels        []string          `json:"labels"`
	CreatedAt     time.Time         `json:"created_at"`
	UpdatedAt     time.Time         `json:"updated_at"`
	LastRunningAt time.Time         `json:"last_running_at,omitzero"`
	LastWarmingAt time.Time         `json:"last_warming_at,omitzero"`

	State           machine.State `json:"state"`
	Isolation       string        `json:"isolation"`
	IsolationReason string        `json:"isolation_reason"`
	Image           string        `json:"image"`
	CPUs            int           `json:"cpus"`
	MemoryBytes     int64         `json:"memory_bytes"`
	DiskBytes       int64         `json:"disk_bytes"`
	Processes       int           `json:"processes"`
	Parent          string        `json:"parent,omitempty"`
	Creator         string        `json:"creator"`
	CreatorToken    string        `json:"creator_token,omitempty"`
	CreatorEmail    string        `json:"creator_email,omitempty"`
	Pending         size          `json:"pending,omitzero"`
	SelfForks       int           `json:"self_forks"`
	SelfCheckpoints int           `json:"self_checkpoints"`
	NextWakeAt      time.Time     `json:"next_wake_at,omitzero"`
	Volumes         []attachment  `json:"volumes,omitempty"`
	Networks        []string      `json:"networks,omitempty"`
	Sandbox         *sandboxInfo  `json:"sandbox,omitempty"`
	Backup          *backupStatus `json:"backup,omitempty"`

	whereabouts
	UnreachableSince time.Time `json:"unreachable_since,omitzero"`
	Failover         *failover `json:"failover,omitempty"`
}

type size struct {
	CPUs        int   `json:"cpus,omitzero"`
	MemoryBytes int64 `json:"memory_bytes,omitzero"`
	DiskBytes   int64 `json:"disk_bytes,omitzero"`
}

type urlSettings struct {
	Auth          string `json:"auth"`
	PrivateAccess string `json:"private_access,omitempty"`
}

type allowance struct {
	SelfForks       *int `json:"self_forks"`
	SelfCheckpoints *int `json:"self_checkpoints"`
}

type spriteConfig struct {
	CPUs      int   `json:"cpus"`
	RAMMB     int64 `json:"ram_mb"`
	StorageGB int64 `json:"storage_gb"`
}

func (a *api) toSprites(r request, machines []machine.Info) []sprite {
	return jsonapi.Convert(machines, func(m machine.Info) sprite { return a.toSprite(r, m) })
}

func (a *api) toSprite(r request, m machine.Info) sprite {
	state, since := a.Router.StateOf(m)
	backup := (*backupStatus)(a.Machines.BackupStatus(r.Context(), m))
	m = guard.Shown(r.principal, m)
	return sprite{
		ID:            m.ID,
		Name:          m.Name,
		Organization:  m.Org,
		Status:        statusByState[state],
		URL:           a.urlOf(m),
		URLSettings:   urlSettings(m.URL),
		Config:        spriteConfig{CPUs: m.CPUs, RAMMB: m.MemoryBytes / mebibyte, StorageGB: m.DiskBytes / gibibyte},
		Environment:   m.Env,
		Labels:        orEmpty(m.Labels),
		CreatedAt:     m.Created.UTC(),
		UpdatedAt:     m.Updated.UTC(),
		LastRunningAt: m.LastRunning.UTC(),
		LastWarmingAt: m.LastPaused.UTC(),

		State:           state,
		Isolation:       m.Isolation,
		IsolationReason: m.IsolationReason,
		Image:           m.Image,
		CPUs:            m.CPUs,
		MemoryBytes:     m.MemoryBytes,
		DiskBytes:       m.DiskBytes,
		Processes:       m.Processes,
		Parent:          m.Parent,
		Creator:         m.Creator,
		CreatorToken:    m.CreatorToken,
		CreatorEmail:    a.Tokens.EmailOf(m.CreatorUser),
		Pending:         size(m.Pending),
		SelfForks:       m.SelfForks,
		SelfCheckpoints: m.SelfCheckpoints,
		NextWakeAt:      m.NextWake,
		Volumes:         jsonapi.Convert(m.Volumes, toAttachment),
		Networks:        m.Networks,
		Sandbox:         toSandboxInfo(m.Sandbox),
		Backup:          backup,

		whereabouts:      a.whereabouts(m.Node),
		UnreachableSince: since,
		Failover:         (*failover)(a.Machines.LastFailover(r.Context(), m)),
	}
}

// answerMachine makes a handler of an operation that takes only a machine.
func (a *api) answerMachine(operation func(context.Context, machine.Ref) (machine.Info, error)) handler {
	return func(w http.ResponseWriter, r request) error {
		info, err := operation(r.Context(), r.ref())
		if err != nil {
			return err
		}
		jsonapi.Write(w, http.StatusOK, a.toSprite(r, info))
		return nil
	}
}

func (a *api) updateMachine(w http.ResponseWriter, r request) error {
	var body struct {
		Labels      []string    `json:"labels"`
		ClearLabels bool        `json:"clear_labels"` // the Go SDK cannot send an empty list
		URLSettings urlSettings `json:"url_settings"`
		allowance
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if body.ClearLabels {
		body.Labels = orEmpty(body.Labels)
	}
	return a.answerMachine(func(ctx context.Context, ref machine.Ref) (machine.Info, error) {
		return a.Guard.Update(ctx, r.principal, ref, machine.Update{
			Labels: body.Labels, URL: machine.URLSettings(body.URLSettings), Allowance: machine.Allowance(body.allowance),
		})
	})(w, r)
}

func (a *api) resizeMachine(w http.ResponseWriter, r request) error {
	var to size
	if err := readJSON(r, &to); err != nil {
		return err
	}
	return a.answerMachine(func(ctx context.Context, ref machine.Ref) (machine.Info, error) {
		return a.Machines.Resize(ctx, ref, machine.Size(to))
	})(w, r)
}

func (a *api) destroyMachine(w http.ResponseWriter, r request) error {
	if err := a.Machines.Destroy(r.Context(), r.ref()); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) wakeMachine(w http.ResponseWriter, r request) error {
	info, report, err := timed(r, func(r request) (machine.Info, error) { return a.Machines.Wake(r.Context(), r.ref()) })
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, timedSprite{a.toSprite(r, info), report})
	return nil
}

func (a *api) restartMachine(w http.ResponseWriter, r request) error {
	info, err := a.Machines.Restart(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		sprite
		SpriteName string `json:"sprite_name"`
		MachineID  string `json:"machine_id"`
		Message    string `json:"message"`
	}{a.toSprite(r, info), info.Name, info.ID, "restarted"})
	return nil
}

// forkMachine copies the checkpoint in the path, if there is one.
func (a *api) forkMachine(w http.ResponseWriter, r request) error {
	var body struct {
		Names      []string `json:"names"`
		DiskOnly   bool     `json:"disk_only"`
		Checkpoint string   `json:"checkpoint"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if body.Checkpoint != "" { // to ignore it would copy the wrong thing
		return fault.New(fault.Invalid, `a fork has no field "checkpoint"; leave it out, and post to /v1/sprites/NAME/checkpoints/ID/fork`)
	}
	options := machine.ForkOptions{Names: body.Names, DiskOnly: body.DiskOnly, Checkpoint: r.PathValue("id")}
	copies, report, err := timed(r, func(r request) ([]machine.Info, error) {
		return a.Machines.Fork(r.Context(), r.ref(), a.Guard.Fork(r.principal, options))
	})
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, struct {
		Sprites []sprite      `json:"sprites"`
		Timing  *timingReport `json:"timing,omitempty"`
	}{a.toSprites(r, copies), report})
	return nil
}

type event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Message string    `json:"message"`
}

func (a *api) listEvents(w http.ResponseWriter, r request) error {
	events, err := a.Machines.Events(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Events []event `json:"events"`
	}{jsonapi.Convert(events, func(e machine.Event) event { return event{e.Time.UTC(), e.Type, e.Message} })})
	return nil
}
