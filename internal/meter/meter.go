// Package meter counts what organizations use, and holds them to their limits.
//
// Readings and admissions touch only memory. Flush writes the usage together with
// the readings that it came from, so a server that follows a crash goes on from the
// counters that the host has kept meanwhile.
package meter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

// Config is what a Meter is made of.
type Config struct {
	Store   *store.Store
	Journal *journal.Journal
	// Now is the clock. Nil means time.Now.
	Now func() time.Time
}

// Meter is the usage of all organizations on one node, and their limits.
type Meter struct {
	cfg Config
	// opened is when this server began to measure.
	opened int64

	// Lock order: setting, then flushing, then mu. Nothing is called with mu held
	// but the journal and changed, so callers may hold their own locks.
	setting  *store.Topic
	flushing sync.Mutex

	mu   sync.Mutex
	orgs map[string]*org
	// left has the last server's readings, by run, until their runs are adopted.
	left map[string]store.UsageReading
	// ended has the runs whose stored readings are of no more use.
	ended  []string
	urgent bool
	// unreleased has the claims that could not be deleted yet.
	unreleased []string
	// leading is set while this node speaks for a cluster.
	leading bool
	// changed is the function of OnChange.
	changed func()
}

// org is an organization's part of a Meter. It needs the meter's mu.
type org struct {
	name     string
	limits   Limits
	subjects map[string]*subject
	tabs     map[*Tab]struct{}
	total    Amounts // since Open

	// runtime is the milliseconds charged to the month that starts at month.
	month, runtime int64
	// creations are the times of those in the longest window, oldest first.
	creations []int64
	disk      diskUse
	// refreshedAt is when the other nodes' part was last read.
	refreshedAt int64

	// spent and full are what the journal was last told.
	spent, full bool
	// refusedAt is when it was last told of a refusal, by code.
	refusedAt map[string]int64
}

// Open goes on from what the last server recorded.
func Open(ctx context.Context, cfg Config) (*Meter, error) {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	mt := &Meter{cfg: cfg, orgs: map[string]*org{}, left: map[string]store.UsageReading{}, changed: func() {}}
	mt.opened = mt.now()
	if err := mt.load(ctx); err != nil {
		return nil, fmt.Errorf("read the usage and the limits: %w", err)
	}
	return mt, nil
}

func (mt *Meter) load(ctx context.Context) (err error) {
	if mt.setting, err = mt.cfg.Store.Follow(ctx, "limits", mt.loadLimits); err != nil {
		return err
	}
	q, node, now := mt.cfg.Store.Read, mt.cfg.Store.Node(), mt.now()
	names, namesErr := q.MeteredOrgs(ctx)
	subjects, subjectsErr := q.PresentUsageSubjects(ctx, node)
	readings, readingsErr := q.UsageReadingsOnNode(ctx, node)
	creations, creationsErr := q.CreationsSince(ctx, now-maxWindow.Milliseconds())
	if err := errors.Join(namesErr, subjectsErr, readingsErr, creationsErr); err != nil {
		return err
	}
	mt.mu.Lock() // the limits may be loaded again at any time
	defer mt.mu.Unlock()
	for _, row := range subjects {
		o := mt.orgLocked(row.Org)
		o.subjects[row.ID] = &subject{Subject: subjectOf(row), org: o, stored: row.StoredBytes, storedAt: row.StoredAt}
		o.disk.measured += row.StoredBytes
	}
	for _, row := range readings {
		mt.left[row.Run] = row
	}
	for _, row := range creations {
		o := mt.orgLocked(row.Org)
		o.creations = append(o.creations, row.CreatedAt)
	}
	for _, name := range names {
		o := mt.orgLocked(name)
		take, err := mt.readStanding(ctx, name, o.limits.CreationWindow)
		if err != nil {
			return err
		}
		take(o)
		o.noteFullness()
		o.spent, o.full = o.allowanceSpent(now), o.diskFull()
	}
	return mt.dropOldClaims(ctx)
}

// OnChange has f called whenever Review, Urgent or SurveyInterval may have come to say that
// there is more to do. f must neither block nor call the meter.
func (mt *Meter) OnChange(f func()) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	mt.changed = f
}

// now is in Unix milliseconds, like every bare time in this package.
func (mt *Meter) now() int64 { return mt.cfg.Now().UnixMilli() }

func (mt *Meter) orgLocked(name string) *org {
	o := mt.orgs[name]
	if o == nil {
		o = &org{name: name, limits: NoLimits, subjects: map[string]*subject{}, tabs: map[*Tab]struct{}{}, refusedAt: map[string]int64{}}
		mt.orgs[name] = o
	}
	return o
}

// Orgs names the organizations that may have something to measure, in order.
func (mt *Meter) Orgs() []string {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	return slices.Sorted(maps.Keys(mt.orgs))
}

// Forget drops an organization that has been deleted, so that a later one of its
// name inherits nothing.
func (mt *Meter) Forget(org string) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	if o := mt.orgs[org]; o != nil {
		for _, s := range o.subjects {
			for _, t := range s.tabs {
				mt.ended = append(mt.ended, t.run)
			}
		}
		delete(mt.orgs, org)
	}
}

// Total is an organization's figures at a glance.
type Total struct {
	Org string
	// Amounts are those charged since this server started, so they only grow.
	Amounts
	// Standing has only this node's StoredBytes.
	Standing
}

// Totals returns every organization's, in order of name. It reads only memory.
func (mt *Meter) Totals() []Total {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	now, totals := mt.now(), make([]Total, 0, len(mt.orgs))
	for _, name := range slices.Sorted(maps.Keys(mt.orgs)) {
		o := mt.orgs[name]
		total := Total{Org: name, Amounts: o.total, Standing: o.standing(now)}
		total.StoredBytes -= o.disk.elsewhere
		totals = append(totals, total)
	}
	return totals
}
