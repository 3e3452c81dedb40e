package journal

import (
	"context"

	"github.com/roostvm/roost/internal/store"
)

// Follow has Changed tell of other nodes' events too, until ctx ends.
func (j *Journal) Follow(ctx context.Context) {
	seen := map[string]int64{}
	j.store.Poll(ctx, store.Moment, j.log, "follow the other nodes' events", func(ctx context.Context) error {
		j.mu.Lock()
		awaited := len(j.changed) > 0
		j.mu.Unlock()
		if !awaited {
			return nil
		}
		heads, err := j.store.Read.ListJournalHeads(ctx)
		if err != nil {
			return err
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		latest := make(map[string]int64, len(heads))
		for _, head := range heads {
			if latest[head.Org] = head.Events; seen[head.Org] != head.Events {
				j.wakeLocked(head.Org)
			}
		}
		seen = latest
		return nil
	})
}
