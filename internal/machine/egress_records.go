package machine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

const (
	// How often a guard's urgent changes are saved, and the others.
	urgentSaveInterval = time.Second
	minorSaveInterval  = 10 * time.Second

	// A machine tells of refusalBurst new refusals at once, and then of one each refusalGap.
	refusalBurst = 10
	refusalGap   = time.Minute
)

// newGuard gives a fork what its source has resolved, and a machine of an earlier
// server what it had then.
func (m *machine) newGuard(row store.Machine) *egress.Guard {
	m.egress.events = rate.NewLimiter(rate.Every(refusalGap), refusalBurst)
	guard := egress.NewGuard(m.refused)
	guard.OnUnsaved(func() { m.mg.egress.unsaved.add(m) })
	if row.Intent == intentCreate {
		m.mg.mu.Lock()
		source := m.mg.machines[Ref{Org: row.Org, Name: row.Parent}]
		m.mg.mu.Unlock()
		if source != nil && source != m {
			guard.Inherit(source.guard())
		}
		return guard
	}
	state, err := m.mg.cfg.Store.Read.GetEgressRecords(context.Background(), row.ID)
	if err == nil {
		err = guard.Load([]byte(state))
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		m.log.Error("cannot read what the machine has reached", "error", err)
	}
	return guard
}

// refused counts a refusal, and emits an event for the first of its kind.
func (m *machine) refused(r egress.Record) {
	p := &m.mg.egress
	p.mu.Lock()
	p.refusals[r.Reason]++
	p.mu.Unlock()
	if r.Count > 1 || !m.egress.events.Allow() {
		return
	}
	detail := journal.Detail{"host": r.Host, "protocol": r.Protocol, "reason": string(r.Reason)}
	if r.Port != 0 {
		detail["port"] = strconv.Itoa(int(r.Port))
	}
	m.emit("egress.refused", fmt.Sprintf("%s was refused: %s", r.Host, r.Reason.Explain()), detail)
}

// EgressRefusals counts the refusals since the server started.
func (mg *Manager) EgressRefusals() map[egress.Reason]int64 {
	mg.egress.mu.Lock()
	defer mg.egress.mu.Unlock()
	return maps.Clone(mg.egress.refusals)
}

// EgressReport returns what a machine has reached and been refused, without waking it.
func (mg *Manager) EgressReport(_ context.Context, ref Ref) (egress.Report, error) {
	m, err := mg.find(ref)
	if err != nil {
		return egress.Report{}, err
	}
	return m.guard().Report(), nil
}

func (mg *Manager) watchEgress() {
	savedAll := time.Now()
	mg.patrol(urgentSaveInterval, func() time.Duration {
		ctx := context.WithoutCancel(mg.closing)
		var err error
		if time.Since(savedAll) < minorSaveInterval-urgentSaveInterval/2 {
			err = mg.saveEgress(ctx, egress.Urgent)
		} else {
			savedAll = time.Now()
			err = errors.Join(mg.saveEgress(ctx, egress.Minor), mg.collectPolicies(ctx))
		}
		if err != nil {
			mg.cfg.Log.Error("cannot record what machines have reached", "error", err)
		}
		if mg.egress.unsaved.empty() {
			return minorSaveInterval - time.Since(savedAll)
		}
		return 0
	})
}

// saveEgress writes each machine apart, so that no other write waits for them all.
func (mg *Manager) saveEgress(ctx context.Context, least egress.Change) (err error) {
	for _, m := range mg.egress.unsaved.take() {
		done := false
		if err == nil {
			done, err = m.saveEgress(ctx, least)
		}
		if !done {
			mg.egress.unsaved.keep(m)
		}
	}
	return err
}

// saveEgress reports whether the guard needs no more attention until its next change.
func (m *machine) saveEgress(ctx context.Context, least egress.Change) (done bool, _ error) {
	if hidden(m.ref.Name) {
		return true, nil
	}
	guard := m.egress.guard.Load()
	if guard == nil { // it is being made
		return false, nil
	}
	if m.egress.missed.Load() {
		m.guard()
	}
	state := guard.Save(least)
	if state == nil {
		return least == egress.Minor, nil
	}
	params := store.SaveEgressRecordsParams{Machine: m.record().ID, State: string(state)}
	err := m.mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error { return q.SaveEgressRecords(ctx, params) })
	if err != nil {
		guard.Unsave()
	}
	return err == nil, err
}

// packageHosts returns those of the machine's image. Where the image has no record
// of them, as a built-in one and those of earlier versions have not, its files are
// read. They are as they were when it was made, whatever a guest has written since.
func (m *machine) packageHosts() []string {
	m.mu.Lock()
	digest, config := m.row.ImageDigest, decode[image.Config](m.row.ImageConfig)
	m.mu.Unlock()
	if config.PackageHosts != nil {
		return config.PackageHosts
	}
	p := &m.mg.egress
	p.mu.Lock()
	hosts, known := p.imageHosts[digest]
	p.mu.Unlock()
	if !known {
		tree, err := m.mg.bases.Mount(context.Background(), m.mg.cfg.Blobs.Path(blob.Digest(digest)))
		if err == nil {
			hosts, err = image.HostsInTree(tree)
		}
		if err != nil {
			m.log.Error("cannot read the image's package hosts, so defaults leaves them out", "error", err)
			return nil
		}
		p.mu.Lock()
		p.imageHosts[digest] = hosts
		p.mu.Unlock()
	}
	return image.PackageHosts(config.Env, hosts)
}
