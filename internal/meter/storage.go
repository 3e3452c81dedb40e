package meter

import (
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

// Over its disk limit, an organization may grow by a tenth of it, or by leastOverrun,
// before the machines that cause that wake no more.
const leastOverrun = 1 << 30

// diskUse is an organization's space. It needs the meter's mu.
type diskUse struct {
	// measured includes elsewhere, which is what the other nodes have recorded.
	measured, elsewhere int64
	// claims are what has been admitted and may be missing from measured.
	claims []*claim
	// stale says that something was made or deleted since the last survey began.
	stale bool
	// fullWith is the least that has been measured since the limit was reached.
	fullWith int64
}

type claim struct {
	bytes int64
	done  bool
}

func (d *diskUse) used() int64 {
	used := d.measured
	for _, c := range d.claims {
		used += c.bytes
	}
	return used
}

// Holding is a subject's part of its organization's space.
type Holding struct {
	Subject
	Bytes int64
}

// Survey measures all that an organization stores, by calling measure. The surveys
// of one organization must come one at a time.
func (mt *Meter) Survey(org string, measure func() ([]Holding, error)) error {
	mt.mu.Lock()
	o, began := mt.orgLocked(org), mt.now()
	covered := slices.DeleteFunc(slices.Clone(o.disk.claims), func(c *claim) bool { return !c.done })
	o.disk.stale = false
	mt.mu.Unlock()

	holdings, err := measure()

	mt.mu.Lock()
	defer mt.mu.Unlock()
	if err != nil || mt.orgs[org] != o {
		o.disk.stale = true
		return err
	}
	now, found, before := mt.now(), map[string]bool{}, o.disk.measured
	o.disk.measured = o.disk.elsewhere
	o.disk.claims = slices.DeleteFunc(o.disk.claims, func(c *claim) bool { return slices.Contains(covered, c) })
	for _, h := range holdings {
		if s := o.subjects[h.ID]; s != nil && s.Deleted.UnixMilli() >= began {
			continue // it went while it was measured
		}
		mt.subjectLocked(h.Subject, now).setStored(h.Bytes, now)
		found[h.ID] = true
		o.disk.measured += h.Bytes
	}
	if o.disk.measured != before && mt.cfg.Store.Shared() {
		mt.urgent = true // the other nodes go by it
	}
	mt.changed()
	for id, s := range o.subjects {
		s.recent.expire(now)
		switch {
		case found[id] || len(s.tabs) > 0 || s.seenAt >= began:
		case s.Deleted.IsZero():
			s.retire(now)
		case !s.dirty && mt.flushing.TryLock(): // so no write that may yet fail has its usage
			delete(o.subjects, id)
			mt.flushing.Unlock()
		}
	}
	return nil
}

// SurveyInterval says how often an organization's space is worth measuring.
func (mt *Meter) SurveyInterval(org string) time.Duration {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	switch o := mt.orgLocked(org); {
	case len(o.tabs) == 0 && !o.disk.stale:
		return 10 * time.Minute
	case o.limits.DiskBytes == None || !o.disk.stale && !o.diskFull() && !o.astir():
		return time.Minute
	}
	return 3 * time.Second
}

func (o *org) astir() bool {
	for t := range o.tabs {
		if t.astirLocked() {
			return true
		}
	}
	return false
}

// ClaimDisk admits something that will store about so many more bytes, or an
// unknown amount if that is zero. They count from now on. Call done once they are
// written, or will not be.
func (mt *Meter) ClaimDisk(org, verb string, bytes int64) (done func(), err error) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	o := mt.orgLocked(org)
	if limit, used := o.limits.DiskBytes, o.disk.used(); limit != None && used+max(bytes, 1) > limit {
		more := ""
		if used < limit {
			more = ", and this needs " + showBytes(bytes)
		}
		return nil, fault.Over(fault.Count{Code: fault.CodeDisk, Limit: int(limit), Current: int(used)},
			"cannot %s: the organization stores %s of its disk limit of %s%s; delete files, checkpoints, images, volumes or machines "+
				"(roost df shows them), or %s --disk SIZE", verb, showBytes(used), showBytes(limit), more, askOperator(org))
	}
	c := &claim{bytes: bytes}
	if bytes > 0 {
		o.disk.claims = append(o.disk.claims, c)
	}
	return func() {
		mt.mu.Lock()
		defer mt.mu.Unlock()
		c.done, o.disk.stale = true, true
		mt.changed()
	}, nil
}

// diskFull goes by what has been measured, since a claim is only an estimate.
func (o *org) diskFull() bool {
	return o.limits.DiskBytes != None && o.disk.measured >= o.limits.DiskBytes
}

// noteFullness comes before full is brought up to date.
func (o *org) noteFullness() {
	if d := &o.disk; !o.full || d.measured < d.fullWith {
		d.fullWith = d.measured
	}
}

// CheckOverrun says whether a machine that was paused for writing past the disk limit
// may wake once more. It goes by growth, so that a limit which is set far below what
// is stored locks nobody out.
func (mt *Meter) CheckOverrun(org, machine string) error {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	o := mt.orgLocked(org)
	limit, used := o.limits.DiskBytes, o.disk.measured
	if !o.full || !o.diskFull() || used-o.disk.fullWith < max(limit/10, leastOverrun) {
		return nil
	}
	return fault.Over(fault.Count{Code: fault.CodeDisk, Limit: int(limit), Current: int(used)},
		"%q sleeps, and nothing is deleted, because it kept writing past the disk limit: the organization stores %s of %s; "+
			"delete checkpoints, images, volumes or machines (roost df shows them), or %s --disk SIZE",
		machine, showBytes(used), showBytes(limit), askOperator(org))
}
