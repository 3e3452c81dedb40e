package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	maxMachinesListed = 50
	// buildWait is how long a create waits for its image to be built.
	buildWait = 40 * time.Second
)

func (h *Handler) addMachineTools() {
	add(h, about{"list_sprites", "List sprites", reads,
		"List the sprites in order of name, without waking any. Also tells the limits on new ones."}, call.listMachines)
	add(h, about{"get_sprite_info", "Describe a sprite", reads, "Get a sprite's state, size, image and URL, without waking it."}, call.machineInfo)
	add(h, about{"create_sprite", "Create a sprite", adds,
		"Create a persistent Linux machine. It takes commands once this returns."}, call.createMachine)
	add(h, about{"fork_sprite", "Fork a sprite", adds,
		"Copy a sprite, with its files and running processes, into new and independent sprites. Makes all of them or none."}, call.forkMachine)
	add(h, about{"restart_sprite", "Restart a sprite", destroys,
		"End all of a sprite's processes and boot it again. Its files stay, and its services start."}, call.restartMachine)
	add(h, about{"destroy_sprite", "Destroy a sprite", destroys | repeatable,
		"Delete a sprite with its files and checkpoints. This cannot be undone."}, call.destroyMachine)
}

type sprite struct {
	Name     string    `json:"name"`
	State    string    `json:"state" jsonschema:"running, paused, hibernated or stopped. Any use makes it running"`
	Image    string    `json:"image"`
	CPUs     int       `json:"cpus"`
	MemoryMB int64     `json:"memory_mb"`
	DiskMB   int64     `json:"disk_mb"`
	URL      string    `json:"url"`
	Public   bool      `json:"public" jsonschema:"Anyone can open the URL"`
	Labels   []string  `json:"labels,omitempty"`
	Parent   string    `json:"parent,omitempty" jsonschema:"The sprite that it was forked from"`
	Created  time.Time `json:"created_at"`
}

func toSprite(m client.MachineInfo) sprite {
	return sprite{
		Name: m.Name, State: string(m.State), Image: m.Image, CPUs: m.CPUs, MemoryMB: m.MemoryBytes >> 20, DiskMB: m.DiskBytes >> 20,
		URL: m.URL, Public: m.URLSettings.Auth == client.URLPublic, Labels: m.Labels, Parent: m.Parent, Created: m.Created.Truncate(time.Second),
	}
}

func (s sprite) text() string {
	text := fmt.Sprintf("%s: %s, image %s, %d CPUs, %d MiB of memory, %d MiB of disk, %s (%s)",
		s.Name, s.State, s.Image, s.CPUs, s.MemoryMB, s.DiskMB, s.URL, privacy(s.Public))
	if s.Parent != "" {
		text += ", forked from " + s.Parent
	}
	if len(s.Labels) > 0 {
		text += ", labels " + oneLine(strings.Join(s.Labels, " "))
	}
	return text
}

type listArguments struct {
	Prefix            string `json:"prefix,omitempty" jsonschema:"Only names that start with this"`
	MaxResults        int    `json:"max_results,omitempty" jsonschema:"At most 50, which is the default"`
	ContinuationToken string `json:"continuation_token,omitempty" jsonschema:"The next_continuation_token of the page before"`
}

type spritePage struct {
	Sprites    []sprite `json:"sprites"`
	HasMore    bool     `json:"has_more"`
	Next       string   `json:"next_continuation_token,omitempty"`
	NamePrefix string   `json:"name_prefix,omitempty" jsonschema:"Every name that you use must start with this"`
	MaxSprites int      `json:"max_sprites,omitempty" jsonschema:"How many that you made may exist at once"`
}

func (p spritePage) text() string {
	text := lines(p.Sprites, "No sprites. create_sprite makes one.")
	if p.HasMore {
		text += fmt.Sprintf("\nThere are more: call list_sprites with continuation_token %q.", p.Next)
	}
	if p.NamePrefix != "" {
		text += fmt.Sprintf("\nNames must start with %q.", p.NamePrefix)
	}
	if p.MaxSprites > 0 {
		text += fmt.Sprintf("\nOf the sprites that you make, %d may exist at once.", p.MaxSprites)
	}
	return text
}

func (c call) listMachines(ctx context.Context, in listArguments) (spritePage, error) {
	limit := min(in.MaxResults, maxMachinesListed)
	page, err := c.api.ListMachinePage(ctx, client.MachinePageOptions{Prefix: in.Prefix, Limit: limit, After: in.ContinuationToken})
	return spritePage{jsonapi.Convert(page.Machines, toSprite), page.Next != "", page.Next, c.principal.Prefix, c.principal.MaxMachines}, err
}

func (c call) machineInfo(ctx context.Context, in onSprite) (sprite, error) {
	m, err := c.machine(in).Info(ctx)
	return toSprite(m), err
}

type createArguments struct {
	Name            string   `json:"name" jsonschema:"Lowercase letters, digits and hyphens, starting with a letter"`
	Image           string   `json:"image,omitempty" jsonschema:"base, dev (which has more tools), code-interpreter (for run_code, with pandas and matplotlib), or another image or template that the server has. Default: the server's choice"`
	CPUs            int      `json:"cpus,omitempty"`
	MemoryMB        int64    `json:"memory_mb,omitempty"`
	DiskMB          int64    `json:"disk_mb,omitempty"`
	Env             []string `json:"env,omitempty" jsonschema:"Variables for every command, as KEY=VALUE"`
	WaitForCapacity bool     `json:"wait_for_capacity,omitempty" jsonschema:"Has no effect"`
}

func (createArguments) adapt(arguments object) { adaptEnv(arguments) }

var errBuilding = errors.New("the image is being built for its first use, which takes some minutes and goes on; " +
	"call create_sprite again, or pass the image base")

// buildWatch gives up on a create whose image's build would outlast the client's patience.
type buildWatch struct {
	begin sync.Once
	timer *time.Timer
}

func (w *buildWatch) Write(p []byte) (int, error) {
	w.begin.Do(func() { w.timer.Reset(buildWait) })
	return len(p), nil
}

func (c call) createMachine(ctx context.Context, in createArguments) (sprite, error) {
	env, err := parseEnv(in.Env)
	if err != nil {
		return sprite{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := &buildWatch{timer: time.AfterFunc(callLimit, func() { cancel(errBuilding) })}
	defer watch.timer.Stop()
	const most = 1 << 40 // too much for any host, and no overflow
	m, err := c.api.CreateMachine(ctx, in.Name, client.MachineOptions{
		Image: in.Image, CPUs: in.CPUs, MemoryBytes: min(in.MemoryMB, most) << 20, DiskBytes: min(in.DiskMB, most) << 20, Env: env, BuildProgress: watch,
	})
	if err != nil && errors.Is(context.Cause(ctx), errBuilding) {
		err = errBuilding
	}
	return toSprite(m), err
}

type forkArguments struct {
	onSprite
	Names        []string `json:"names" jsonschema:"A name for each copy"`
	DiskOnly     bool     `json:"disk_only,omitempty" jsonschema:"Boot the copies from the files, without the processes"`
	CheckpointID string   `json:"checkpoint_id,omitempty" jsonschema:"Copy this checkpoint, not the present state"`
}

type forks struct {
	Sprites []sprite `json:"sprites"`
}

func (f forks) text() string { return lines(f.Sprites, "") }

func (c call) forkMachine(ctx context.Context, in forkArguments) (forks, error) {
	copies, err := c.machine(in.onSprite).Fork(ctx, client.ForkOptions{Names: in.Names, DiskOnly: in.DiskOnly, Checkpoint: in.CheckpointID})
	return forks{jsonapi.Convert(copies, toSprite)}, err
}

func (c call) restartMachine(ctx context.Context, in onSprite) (sprite, error) {
	m, err := c.machine(in).Restart(ctx)
	return toSprite(m), err
}

type destroyArguments struct {
	Name string `json:"name" jsonschema:"The sprite's name"`
}

func (c call) destroyMachine(ctx context.Context, in destroyArguments) (done, error) {
	return done{"Destroyed " + in.Name + "."}, c.api.Machine(in.Name).Destroy(ctx)
}
