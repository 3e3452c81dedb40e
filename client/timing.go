package client

import (
	"context"
	"maps"
	"net/url"
)

// Timing says where the time of an operation went, in the server that did it.
type Timing struct {
	TotalMS float64 `json:"total_ms"`
	// Steps are in the order that they began. They may overlap, and their names may change
	// from one release to the next.
	Steps []TimingStep `json:"steps"`
}

// TimingStep is a part of an operation.
type TimingStep struct {
	Name string `json:"name"`
	// StartMS counts from the beginning of the operation.
	StartMS float64 `json:"start_ms"`
	TookMS  float64 `json:"took_ms"`
}

type timingKey struct{}

// WithTiming returns a context under which [Client.CreateMachine], [Machine.Wake],
// [Machine.Fork] and [Machine.Restore] overwrite t as they succeed. So use it for one
// call at a time. A server that is too old to report leaves t.Steps nil.
func WithTiming(ctx context.Context, t *Timing) context.Context {
	return context.WithValue(ctx, timingKey{}, t)
}

// timed is the part of an answer that [WithTiming] asks for.
type timed struct {
	Timing Timing `json:"timing"`
}

func (t timed) timing() Timing { return t.Timing }

type timedMachine struct {
	MachineInfo
	timed
}

// sendTimed sends r with fetch or complete, and heeds [WithTiming].
func sendTimed[T interface{ timing() Timing }](ctx context.Context, c *Client, r request, send func(context.Context, *Client, request) (T, error)) (T, error) {
	into, _ := ctx.Value(timingKey{}).(*Timing)
	if into == nil {
		return send(ctx, c, r)
	}
	query := url.Values{"timing": {"true"}}
	maps.Copy(query, r.query)
	r.query = query
	answer, err := send(ctx, c, r)
	if err == nil {
		*into = answer.timing()
	}
	return answer, err
}

func fetchTimedMachine(ctx context.Context, c *Client, r request) (MachineInfo, error) {
	m, err := sendTimed(ctx, c, r, fetch[timedMachine])
	return m.MachineInfo, err
}
