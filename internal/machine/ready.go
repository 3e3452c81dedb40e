package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/timing"
)

// readyOrder describes the machine that a new one could be made of. Only built-in images
// are kept ready: another may have services or cron jobs, which must not start before the
// machine has its name, environment and policy.
func (mg *Manager) readyOrder(row store.Machine) (_ stockOrder, ok bool) {
	o := stockOrder{shape: shapeOf(row), name: row.Image}
	if row.Volumes != "" || !slices.Contains(builtIns, row.Image) || mg.renewed(o) != o {
		return o, false
	}
	o.warm = mg.startsWarm(row)
	return o, true
}

// renewed returns an order for the image that has the name now.
func (mg *Manager) renewed(o stockOrder) stockOrder {
	digest, _ := mg.cfg.Blobs.Lookup(parts.Image(o.name)) // then there is none
	o.image = string(digest)
	return o
}

// canMakeReady puts off a machine that a create would load from the boot cache, until one
// has put it there.
func (mg *Manager) canMakeReady(o stockOrder) bool {
	needsCache := o.warm || mg.cfg.Boundaries[o.isolation].Virtual
	return o.image != "" && (!needsCache || mg.boots.captureOf(o.shape).disk != "")
}

// makeReady starts a machine as nobody, makes its disk durable and pauses it. Its gateway
// stays closed.
func (mg *Manager) makeReady(ctx context.Context, o stockOrder) (*stocked, error) {
	release := mg.holdBlobs(store.Image{Digest: o.image})
	defer release()
	row, pool, from := mg.rowOfNobody(o), mg.cfg.Pool, mg.boots.captureOf(o.shape)
	r := mg.runFor(row)
	k := &stocked{order: o, run: r, link: mg.newLink(), disk: row.Disk}
	snapshot, makeDisk := "", func() error { return pool.NewDisk(ctx, row.Disk, row.DiskBytes) }
	if from.disk != "" {
		snapshot, makeDisk = pool.Path(disk.Snapshots, from.memory.snapshot), func() error { return pool.CloneDisk(from.disk, row.Disk) }
	}
	if err := r.provision(ctx, snapshot, makeDisk); err != nil {
		return k, err
	}
	if err := errors.Join(os.WriteFile(r.uidFile(), fmt.Append(nil, row.UID), 0o600), r.start(ctx, snapshot)); err != nil {
		return k, err
	}
	k.link.plug(r.instance)
	p := mg.preparation(row, r)
	if mg.cfg.Connectors != nil {
		p.Connectors.Authority = mg.cfg.Connectors.Authority()
	}
	err := r.ask(ctx, agentTimeout, func(ctx context.Context) error {
		_, err := k.link.agent.Prepare(ctx, p)
		return err
	})
	if err != nil {
		return k, fmt.Errorf("prepare the agent: %w", err)
	}
	return k, errors.Join(r.pause(ctx), r.overlay.Sync(), pool.Sync(disk.Disks, row.Disk))
}

// uidFile is in a run that was started before its machine's record had a uid.
func (r *run) uidFile() string { return filepath.Join(r.dir(), "uid") }

func (r *run) recallUID() {
	text, _ := os.ReadFile(r.uidFile()) // most runs have none
	if uid, err := strconv.Atoi(string(text)); err == nil {
		r.spec.UID = uid
	}
}

// claimReady makes a machine that is being born of one that was kept ready. Where it reports
// false, the machine is as it was. The run and the disk stay orphans until bringUp records them.
func (m *machine) claimReady(ctx context.Context) (claimed bool) {
	mg := m.mg
	if mg.cfg.Ready == 0 || hidden(m.ref.Name) {
		return false
	}
	o, ok := mg.readyOrder(m.row)
	if !ok || mg.memoryShort(0) {
		return false
	}
	k := mg.stock.take(&mg.stock.ready, o)
	if k == nil {
		return false
	}
	l := launched{row: moved(m.row, Running), run: k.run, link: k.link}
	l.row.Run, l.row.Disk, l.row.BootID = k.run.name, k.disk, newBootID()
	l.row.Agent, l.row.Runtime = string(mg.cfg.Agent), string(k.run.boundary.Runtime)

	taken := timing.Begin(ctx, "take a ready machine")
	k.run.noteOwner(l.row.ID)
	k.run.gateway.Open(m.wayOut())
	err := k.run.resume(ctx)
	taken()
	if err == nil {
		err = m.prepare(ctx, l, runtimeTimeout)
	}
	if err != nil {
		m.log.Warn("the machine that was kept ready does not answer, so booting afresh", "error", err)
		mg.discard(k)
		return false
	}
	if o, ok := mg.spareOrder(l.row); ok { // for its forks, wakes and restores
		mg.stock.expect(&mg.stock.spares, o)
	}
	m.publish(l.row)
	m.take(l)
	return true
}
