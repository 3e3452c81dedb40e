package machine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/timing"
	"github.com/roostvm/roost/internal/wire"
)

// agentTimeout is how long an agent may take to answer after its runtime starts.
// It is generous because emulation on a busy host needs it.
const agentTimeout = 2 * time.Minute

// errGuest marks a launch that failed in the runtime or the guest, where the
// memory that it was given may be to blame.
var errGuest = errors.New("the guest did not start")

// memory is a snapshot, with the programs that it runs on. The zero value stands
// for a boot from the disk.
type memory struct {
	snapshot, agent, runtime string
	// volumes says that it has some mounted. Only a hibernation and a fork save such
	// memory, since only they keep the volumes from changing without it.
	volumes bool
}

// launched is a run whose agent has answered.
type launched struct {
	row  store.Machine // as it should be recorded
	run  *run
	link *link
}

// plan says what to launch.
type plan struct {
	row  store.Machine
	from memory
	// waking keeps the boot id, and the machine's link if it has one.
	waking bool
	// makeDisk, if set, makes the disk that row names, beside the start of the runtime.
	makeDisk func() error
	// beforeGuest runs last before the guest does.
	beforeGuest func(store.Machine) error
}

func newBootID() string { return uuid.NewString() }

func (mg *Manager) runtimeFor(isolation string) (blob.Digest, error) {
	if digest := mg.cfg.Boundaries[isolation].Runtime; digest != "" {
		return digest, nil
	}
	return "", fault.New(fault.Invalid,
		"this server is not set up for %s isolation; on its host, run: roost setup --isolation %[1]s, then restart the server", isolation)
}

// launch starts a run and prepares its agent. It changes nothing in the machine,
// and leaves nothing behind when it fails.
func (m *machine) launch(ctx context.Context, p plan) (_ launched, err error) {
	if m.row.Intent == intentDestroy { // the next start-up would delete whatever was done in it
		return launched{}, fault.New(fault.Conflict, "%q is partly destroyed; to finish, run: roost destroy %[1]s", m.ref.Name)
	}
	if p.from != (memory{}) && p.from.volumes != (p.row.Volumes != "") {
		m.event(ctx, eventMemoryLeftOut, nil, "volumes attach at boot, so the machine boots from its disk, without the saved processes")
		p.from = memory{}
	}
	// Memory that is only in the bucket must not pass for memory that cannot be loaded.
	if err := m.need(ctx, needs{files: p.from.files(), volumes: attachmentsOf(p.row)}); err != nil {
		return launched{}, err
	}
	release, err := m.claimMemory(ctx, p)
	if err != nil {
		return launched{}, err
	}
	defer release()
	defer m.mg.stock.holdOff()()
	row := moved(p.row, Running)
	row.Agent, row.Runtime = p.from.agent, p.from.runtime
	snapshot := m.mg.cfg.Pool.Path(disk.Snapshots, p.from.snapshot)
	if p.from == (memory{}) {
		runtime, err := m.mg.runtimeFor(row.Isolation)
		if err != nil {
			return launched{}, err
		}
		if row.NextDiskBytes != 0 && p.makeDisk != nil { // it grows first
			if err := p.makeDisk(); err != nil {
				return launched{}, err
			}
			p.makeDisk = nil
		}
		row = m.sizedForBoot(ctx, row)
		row.Volumes = row.NextVolumes
		snapshot, row.Agent, row.Runtime = "", string(m.mg.cfg.Agent), string(runtime)
	}
	l := launched{run: m.newRun(ctx, row)}
	row.Run = l.run.name
	if p.waking {
		l.link = m.link
	} else {
		row.BootID = newBootID()
	}
	if l.link == nil {
		l.link = m.mg.newLink()
	}
	l.row = row
	defer func() {
		if err != nil {
			err = errors.Join(err, m.abandon(ctx, l))
		}
	}()

	if err := l.run.provision(ctx, snapshot, p.makeDisk); err != nil {
		return l, err
	}
	l.run.gateway.Open(m.wayOut())
	if err := m.openVolumes(ctx, l.run, row); err != nil {
		return l, err
	}
	l.row.SavedStamp = l.run.firstStamp(ctx, row.SavedStamp)
	m.openViews(ctx, l.run, snapshot)
	if p.beforeGuest != nil {
		if err := p.beforeGuest(l.row); err != nil {
			return l, err
		}
	}
	if err = l.run.start(ctx, snapshot); err == nil {
		l.link.plug(l.run.instance)
		err = m.prepare(ctx, l, agentTimeout)
	}
	if err == nil && !p.waking {
		l.row = m.growMounted(ctx, l)
	}
	if err != nil && !errors.Is(err, driver.ErrNotStarted) {
		err = fmt.Errorf("%w: %w", errGuest, err)
	}
	return l, err
}

// launchOrBoot falls back on the disk, which is always enough, when the memory
// cannot be loaded. If that fails too, the error is still an errGuest.
func (m *machine) launchOrBoot(ctx context.Context, p plan) (launched, error) {
	l, err := m.launch(ctx, p)
	if p.from == (memory{}) || !errors.Is(err, errGuest) {
		return l, err
	}
	m.event(ctx, eventSnapshotUnusable, err, "the saved memory could not be loaded, so the machine boots from its disk; its files are intact and its processes are gone")
	if p.waking {
		m.dropLink()
	}
	p.from, p.waking = memory{}, false
	l, bootErr := m.launch(ctx, p)
	if bootErr != nil {
		return l, errors.Join(bootErr, err)
	}
	return l, nil
}

// abandon ends a run that the machine has not taken.
func (m *machine) abandon(ctx context.Context, l launched) error {
	if l.link == m.link {
		l.link.plug(nil)
	} else {
		l.link.close()
	}
	return l.run.end(ctx)
}

// prepare gives the agent the time and the machine's identity. The agent takes
// the identity only when the boot id is new to it.
func (m *machine) prepare(ctx context.Context, l launched, limit time.Duration) error {
	defer timing.Begin(ctx, "prepare the agent")()
	row, p := l.row, m.mg.preparation(l.row, l.run)
	policy, policyShown := m.policyToShow(l)
	p.Network.Policy = policy
	err := l.run.ask(ctx, limit, func(ctx context.Context) error {
		hello, err := m.prepareAgent(ctx, l, p)
		if err == nil && !enforces(hello, row) {
			return errNoPolicies
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("prepare the agent: %w", explainMount(row, err))
	}
	policyShown()
	l.run.ready = true
	return nil
}

// preparation is all that the agent is told, less the egress policy and the connectors.
func (mg *Manager) preparation(row store.Machine, r *run) wire.Prepare {
	values := environmentOf(row)
	var env []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		env = append(env, key+"="+values[key])
	}
	return wire.Prepare{
		Hostname: row.Name, MachineID: strings.ReplaceAll(row.ID, "-", ""), BootID: row.BootID, Loaded: r.loaded(),
		Env: env, Authorities: mg.cfg.Authorities, MemoryBytes: memoryLimit(row), Processes: int(row.Processes),
		Confinement: decode[Privileges](row.Privileges).confinement(),
		Image:       defaultsOf(row),
		Account:     accountOf(row),
		Volumes:     guestVolumes(row),
		Network:     wire.Network{Address: network.GuestPrefix, Gateway: network.GatewayAddr, MTU: network.MTU},
	}
}

// ask makes a call to the run's agent, which would otherwise wait out its
// deadline for a runtime that has died, or go on writing to a pool that is full.
func (r *run) ask(ctx context.Context, limit time.Duration, f func(context.Context) error) error {
	ctx, cancel := r.mg.withTimeout(ctx, limit)
	defer cancel()
	go func() {
		select {
		case <-r.instance.Done():
			cancel()
		case <-r.interrupt:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := f(ctx)
	if err != nil && r.ended() {
		return errors.New("the runtime has ended")
	}
	return err
}

// take makes a launched run the machine's own, and watches for its end.
func (m *machine) take(l launched) {
	m.startMetering(l.run)
	m.mu.Lock()
	fresh := m.link != l.link
	m.run, m.link, m.lastUsed = l.run, l.link, time.Now()
	m.mu.Unlock()
	if fresh {
		m.mg.spawn(func() { m.serveInside(l.link) })
		m.mg.spawn(func() { m.followAlarms(l.link) })
		m.mg.spawn(func() { m.lendCheckpoints(l.link) })
	}
	m.shedPeerConnections(l)
	m.mg.spawn(func() {
		select {
		case <-l.run.instance.Done():
			_ = m.inTurn(m.mg.closing, func(context.Context) error { return nil }) // every turn begins by noticing a crash
		case <-l.run.released:
		case <-m.mg.closing.Done():
		}
	})
}

// start gives a hibernated or stopped machine a runtime.
func (m *machine) start(ctx context.Context) error {
	if err := m.needToStart(ctx, hibernationOf(m.row)); err != nil {
		return err
	}
	p := plan{row: m.row}
	if m.state() == Hibernated {
		p.from, p.waking = m.memory(m.row.Snapshot), true
	}
	// From this commit on, the snapshot is an orphan: old memory must never meet a
	// disk that the guest has written since.
	p.beforeGuest = func(row store.Machine) error {
		defer timing.Begin(ctx, "commit")()
		return m.commit(ctx, row)
	}
	l, err := m.launchOrBoot(ctx, p)
	if p.waking && errors.Is(err, driver.ErrNotStarted) && !errors.Is(err, errGuest) {
		m.publish(p.row) // no guest ran, so the snapshot still fits the disk
		m.follow(ctx, p.row)
	}
	if m.state() == Running {
		m.tidy(m.mg.cfg.Pool.Remove(disk.Snapshots, p.from.snapshot))
		if err != nil {
			m.halt(ctx)
		}
	}
	if err != nil {
		return m.failed(ctx, "start", err)
	}
	if l.row.DiskBytes != m.row.DiskBytes {
		m.follow(ctx, l.row)
	}
	m.take(l)
	m.showCheckpoints(ctx)
	return nil
}

// memory describes a snapshot of the machine's present memory.
func (m *machine) memory(snapshot string) memory {
	return memory{snapshot: snapshot, agent: m.row.Agent, runtime: m.row.Runtime, volumes: m.row.Volumes != ""}
}
