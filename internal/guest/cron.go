package guest

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// cronHorizon bounds how far from the present a guest's times may lie.
const cronHorizon = 20 * 365 * 24 * time.Hour

// Cron returns what the guest's crontabs need. Next is a whole minute, so that no
// guest is woken more often, and Started is not in the future.
func (c *Client) Cron(ctx context.Context, query wire.CronQuery) (wire.CronState, error) {
	state, err := askWith[wire.CronState](ctx, c, wire.OpCron, query)
	return boundCron(state, time.Now()), err
}

func boundCron(state wire.CronState, now time.Time) wire.CronState {
	if state.Next.Sub(now).Abs() > cronHorizon {
		state.Next = time.Time{}
	}
	state.Next = state.Next.Truncate(time.Minute)
	if state.Started.After(now) {
		state.Started = now
	}
	return state
}
