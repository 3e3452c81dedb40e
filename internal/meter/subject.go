package meter

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// Kind says what a Subject is. Its values are stored.
type Kind string

// The kinds of subject.
const (
	Machine Kind = "machine"
	Volume  Kind = "volume"
	Image   Kind = "image"
	// Builds stands for all the machines in which an organization's images are built.
	Builds Kind = "builds"
)

// Subject is what usage is charged to. Its ID keeps it apart from a later one of
// the same name.
type Subject struct {
	Org, ID string
	Kind    Kind
	Name    string
	Labels  []string
	// Deleted is zero while it exists.
	Created, Deleted time.Time
}

// subject needs the meter's mu.
type subject struct {
	Subject
	org *org
	// stored is its bytes, which are charged up to storedAt.
	stored, storedAt int64
	// tabs has the open ones, and those whose end has yet to be written.
	tabs []*Tab
	// unwritten is by hour.
	unwritten map[int64]Amounts
	dirty     bool
	// seenAt is when it was last known to exist.
	seenAt int64
	recent recent
}

func subjectOf(row store.UsageSubject) Subject {
	s := Subject{Org: row.Org, ID: row.ID, Kind: Kind(row.Kind), Name: row.Name}
	_ = json.Unmarshal([]byte(row.Labels), &s.Labels) // only row writes it
	if row.CreatedAt != 0 {
		s.Created = timeOf(row.CreatedAt)
	}
	if row.DeletedAt != 0 {
		s.Deleted = timeOf(row.DeletedAt)
	}
	return s
}

func (s *subject) row(node string) store.PutUsageSubjectParams {
	labels, _ := json.Marshal(s.Labels) // cannot fail
	return store.PutUsageSubjectParams{
		Org: s.Org, ID: s.ID, Node: node, Kind: string(s.Kind), Name: s.Name, Labels: string(labels),
		CreatedAt: max(s.Created.UnixMilli(), 0), DeletedAt: max(s.Deleted.UnixMilli(), 0), StoredBytes: s.stored, StoredAt: s.storedAt,
	}
}

// subjectLocked finds or adds a subject that exists, and brings its labels up to date.
func (mt *Meter) subjectLocked(described Subject, now int64) *subject {
	o := mt.orgLocked(described.Org)
	s := o.subjects[described.ID]
	if s == nil {
		s = &subject{Subject: described, org: o, storedAt: now, dirty: true}
		o.subjects[s.ID] = s
	} else if !slices.Equal(s.Labels, described.Labels) || !s.Deleted.IsZero() {
		s.Subject, s.dirty = described, true
	}
	s.seenAt = now
	return s
}

// charge books what was used between two times.
func (s *subject) charge(a Amounts, from, to int64) {
	if a == (Amounts{}) {
		return
	}
	if s.unwritten == nil {
		s.unwritten = map[int64]Amounts{}
	}
	o := s.org
	o.turnMonth(to)
	for start, part := range a.spread(from, to) {
		s.unwritten[start] = s.unwritten[start].plus(part)
		if start >= o.month {
			o.runtime += part.RunningMillis
		}
	}
	o.total, s.dirty = o.total.plus(a), true
}

// chargeStorage charges for what is stored, up to now.
func (s *subject) chargeStorage(now int64) {
	if used := mibSeconds(s.stored, now-s.storedAt); used > 0 {
		s.charge(Amounts{StoredMiBSeconds: used}, s.storedAt, now)
		s.storedAt = now
	}
}

func (s *subject) setStored(bytes, now int64) {
	if bytes != s.stored {
		s.chargeStorage(now)
		s.recent.resized(now, s.stored)
		s.stored, s.storedAt, s.dirty = bytes, now, true
	}
}

func (s *subject) retire(now int64) {
	s.setStored(0, now)
	s.Deleted, s.dirty = timeOf(now), true
}

// Receive says that a subject has come from another node.
func (mt *Meter) Receive(described Subject) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	mt.subjectLocked(described, mt.now()).org.disk.stale, mt.urgent = true, true
	mt.changed()
}

// Retire says that a subject has been deleted, or has left for another node. Its usage stays.
func (mt *Meter) Retire(described Subject) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	now := mt.now()
	s := mt.subjectLocked(described, now)
	s.retire(now)
	s.org.disk.stale, mt.urgent = true, true
	mt.changed()
}
