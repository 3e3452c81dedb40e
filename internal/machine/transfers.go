package machine

import (
	"context"
	"sync"

	"github.com/roostvm/roost/internal/fault"
)

// maxTransfers is how many exports an organization may have under way, and how many imports.
const maxTransfers = 4

// transfers counts those under way. Each may last as long as its client likes, so one
// organization's never hold up another's.
var transfers = struct {
	sync.Mutex
	count map[[2]string]int // by organization and kind
}{count: map[[2]string]int{}}

func (mg *Manager) enterTransfer(ctx context.Context, org, kind string) (_ context.Context, leave func(), _ error) {
	key := [2]string{org, kind}
	transfers.Lock()
	defer transfers.Unlock()
	if n := transfers.count[key]; n >= maxTransfers {
		return nil, nil, fault.Over(fault.Count{Limit: maxTransfers, Current: n}, "the organization has %d %s under way, which is the most; try again when one has ended", n, kind)
	}
	ctx, done, err := mg.enterBackground(ctx)
	if err != nil {
		return nil, nil, err
	}
	transfers.count[key]++
	return ctx, func() {
		done()
		transfers.Lock()
		defer transfers.Unlock()
		if transfers.count[key]--; transfers.count[key] == 0 {
			delete(transfers.count, key)
		}
	}, nil
}
