package journal

import (
	"maps"
	"slices"
)

// Forget keeps the records that still wait for an organization that has been deleted
// from reaching a later one of its name. The entries go to the operator's log.
func (j *Journal) Forget(org string) {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.folds, func(like likeness, f *fold) bool {
		if like.org == org && f.last.Count > 0 {
			j.queueLocked(f.last)
		}
		return like.org == org
	})
	for i, e := range j.entries {
		if e.Org == org {
			j.entries[i] = j.orphaned(share{entries: []Entry{e}}).entries[0]
		}
	}
	j.events = slices.DeleteFunc(j.events, func(e Event) bool { return e.Org == org })
	delete(j.lost, org)
	j.wakeLocked(org) // so that its webhooks find themselves gone
}
