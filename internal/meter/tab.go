package meter

import (
	"time"

	"github.com/roostvm/roost/internal/store"
)

// Aftermath is how long after a pause the host may still be writing and discarding for a run.
const Aftermath = time.Minute

// Reading is a run's counters at one instant. One that could not be read is zero,
// and the last reading of it stands.
type Reading struct {
	// CPU and WrittenBytes count from the start of the run, whichever server that was.
	CPU          time.Duration
	WrittenBytes int64
	// SentBytes and ReceivedBytes count from OpenTab.
	SentBytes, ReceivedBytes int64
	// MemoryBytes is what is in use now.
	MemoryBytes int64
}

// Tab turns the readings of one runtime into usage. Time, processor and memory are
// charged only while it runs. Readings must reach it in the order of their taking.
type Tab struct {
	mt      *Meter
	subject *subject
	run     string

	// The rest needs the meter's mu.
	running bool
	// owes says that it ran, unseen, since the last reading.
	owes bool
	// at is the time of the last reading, and switched when it last began or ceased running.
	at, switched int64
	last         Reading
	closed       bool
}

// OpenTab begins to meter a run, or goes on where the last server left it. changed
// is when the run last began or ceased running, or zero if nobody knows.
func (mt *Meter) OpenTab(s Subject, run string, running bool, changed time.Time) *Tab {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	now := mt.now()
	since := min(changed.UnixMilli(), now)
	t := &Tab{mt: mt, subject: mt.subjectLocked(s, now), run: run, running: running, owes: true, at: since}
	if changed.IsZero() {
		t.at = now
	}
	if left, ok := mt.left[run]; ok {
		delete(mt.left, run)
		t.last = Reading{CPU: time.Duration(left.CpuMicros) * time.Microsecond, WrittenBytes: left.WrittenBytes, MemoryBytes: left.MemoryBytes}
		t.at, t.owes = max(left.ReadAt, since), left.Running || since > left.ReadAt
		if ran := since - left.ReadAt; left.Running && !running && ran > 0 {
			t.subject.charge(Amounts{RunningMillis: ran, MemoryMiBSeconds: mibSeconds(left.MemoryBytes, ran)}, left.ReadAt, since)
		}
	}
	t.switched = t.at
	t.subject.tabs, t.subject.dirty = append(t.subject.tabs, t), true
	t.subject.org.tabs[t] = struct{}{}
	mt.changed()
	return t
}

// Adopted says that every run of the last server that is left has its tab.
func (mt *Meter) Adopted() {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	for run := range mt.left {
		mt.ended = append(mt.ended, run)
	}
	clear(mt.left)
}

// Record charges what was used since the last reading.
func (t *Tab) Record(r Reading) {
	t.mt.mu.Lock()
	defer t.mt.mu.Unlock()
	t.recordLocked(r)
}

// Switch is Record at the instant when the run begins or ceases running.
func (t *Tab) Switch(r Reading, running bool) {
	t.mt.mu.Lock()
	defer t.mt.mu.Unlock()
	t.recordLocked(r)
	t.running, t.switched, t.subject.dirty = running, t.at, true
	t.mt.changed()
}

// Astir reports whether another reading is worth taking. The counters of a run that has long
// been paused stand still, and any later reading makes up for one that was left out.
func (t *Tab) Astir() bool {
	t.mt.mu.Lock()
	defer t.mt.mu.Unlock()
	return t.astirLocked()
}

func (t *Tab) astirLocked() bool {
	return t.running || t.owes || t.at-t.switched < Aftermath.Milliseconds()
}

func (t *Tab) recordLocked(r Reading) {
	now, last := t.mt.now(), t.last
	r.CPU = max(r.CPU.Truncate(time.Microsecond), last.CPU)
	r.WrittenBytes = max(r.WrittenBytes, last.WrittenBytes)
	r.SentBytes, r.ReceivedBytes = max(r.SentBytes, last.SentBytes), max(r.ReceivedBytes, last.ReceivedBytes)
	if r.MemoryBytes == 0 {
		r.MemoryBytes = last.MemoryBytes
	} else if last.MemoryBytes == 0 {
		last.MemoryBytes = r.MemoryBytes
	}
	used := Amounts{
		WrittenBytes: r.WrittenBytes - last.WrittenBytes,
		SentBytes:    r.SentBytes - last.SentBytes, ReceivedBytes: r.ReceivedBytes - last.ReceivedBytes,
	}
	if t.running || t.owes {
		used.CPUMicros = (r.CPU - last.CPU).Microseconds()
	}
	if t.running {
		used.RunningMillis = max(now-t.at, 0)
		used.MemoryMiBSeconds = mibSeconds((last.MemoryBytes+r.MemoryBytes)/2, used.RunningMillis)
		t.subject.recent.ran(t.at, now, used.CPUMicros, (last.MemoryBytes+r.MemoryBytes)/2)
	}
	t.subject.charge(used, t.at, now)
	t.subject.dirty = t.subject.dirty || r.CPU != last.CPU
	t.at, t.last, t.owes = now, r, false
}

// Close forgets the readings. The runtime must have ended, since a server that
// adopted it would charge for all of it again.
func (t *Tab) Close() {
	t.mt.mu.Lock()
	defer t.mt.mu.Unlock()
	t.closed, t.subject.dirty, t.mt.urgent = true, true, true
	t.subject.org.disk.stale = true
	delete(t.subject.org.tabs, t)
	t.mt.changed()
}

func (t *Tab) row() store.PutUsageReadingParams {
	return store.PutUsageReadingParams{
		Run: t.run, Node: t.mt.cfg.Store.Node(), Running: t.running || t.owes, ReadAt: t.at,
		CpuMicros: t.last.CPU.Microseconds(), WrittenBytes: t.last.WrittenBytes, MemoryBytes: t.last.MemoryBytes,
	}
}
