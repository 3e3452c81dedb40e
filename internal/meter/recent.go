package meter

import (
	"cmp"
	"slices"
)

// The latest hour is kept in memory, in slots. Both are in milliseconds.
const (
	slotLength = 10_000
	keptRecent = hour
)

// recent is a subject's latest hour. It has a slot only where the subject ran or its
// space changed, so one that rests costs nothing. It needs the meter's mu.
type recent []slot

type slot struct {
	start int64
	load
	// storedBefore is what was stored when the slot began, if that changed within it.
	storedBefore  int64
	storedChanged bool
}

// load is what was used while running.
type load struct {
	millis int64
	// cpu and memory are CPUs and bytes, times milliseconds.
	cpu, memory float64
}

func (l *load) add(more load) {
	l.millis, l.cpu, l.memory = l.millis+more.millis, l.cpu+more.cpu, l.memory+more.memory
}

func (r recent) search(start int64) (int, bool) {
	return slices.BinarySearchFunc(r, start, func(s slot, start int64) int { return cmp.Compare(s.start, start) })
}

// slotAt finds or adds the slot that a time is in.
func (r *recent) slotAt(at int64) *slot {
	i, found := r.search(floor(at, slotLength))
	if !found {
		*r = slices.Insert(*r, i, slot{start: floor(at, slotLength)})
	}
	return &(*r)[i]
}

// expire also drops what a clock that was set back has left in the future.
func (r *recent) expire(now int64) {
	first, _ := r.search(now - keptRecent - slotLength)
	end, _ := r.search(now + 1)
	if *r = slices.Delete((*r)[:end], 0, first); len(*r) == 0 {
		*r = nil
	}
}

// ran spreads what was used between two times evenly over them.
func (r *recent) ran(from, to, cpuMicros, memoryBytes int64) {
	r.expire(to)
	for at := max(from, to-keptRecent); at < to; {
		millis := min(floor(at, slotLength)+slotLength, to) - at
		r.slotAt(at).add(load{millis, float64(cpuMicros) / 1000 * float64(millis) / float64(to-from), float64(memoryBytes) * float64(millis)})
		at += millis
	}
}

func (r *recent) resized(at, before int64) {
	r.expire(at)
	if s := r.slotAt(at); !s.storedChanged {
		s.storedBefore, s.storedChanged = before, true
	}
}

// between adds up the slots that start from one time and before another.
func (r recent) between(from, to int64) (sum load) {
	first, _ := r.search(from)
	end, _ := r.search(to)
	for _, s := range r[first:end] {
		sum.add(s.load)
	}
	return sum
}

// storedAt returns what was stored when a slot began, given what is stored now.
func (r recent) storedAt(start, present int64) int64 {
	first, _ := r.search(start)
	for _, s := range r[first:] {
		if s.storedChanged {
			return s.storedBefore
		}
	}
	return present
}
