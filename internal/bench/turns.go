// Package bench times a server's operations through its API, for "roost bench" and
// for the benchmark against baselines in tools/bench.
package bench

import (
	"context"
	"time"

	"github.com/roostvm/roost/client"
)

// Trial does one run, and times a part of it once.
type Trial func(*Clock) error

// Only is a trial with nothing before or after the timed part.
func Only(f func() error) Trial { return func(c *Clock) error { return c.Time(f) } }

// Result is what the runs of a trial took.
type Result struct {
	Took Samples
	// Read counts from the same start as Took, until all of the memory has been read. It may be empty.
	Read Samples
	// steps are the server's own, in the creates and forks.
	steps []client.TimingStep
}

// Step returns what each of the server's steps of that name took.
func (r Result) Step(name string) (took Samples) {
	for _, step := range r.steps {
		if step.Name == name {
			took = append(took, time.Duration(step.TookMS*float64(time.Millisecond)))
		}
	}
	return took
}

// Pause is how long the source of a fork stood still.
func (r Result) Pause() Samples { return r.Step("pause") }

// Clock times the runs of a trial.
type Clock struct {
	settle func() error
	result Result
}

// Time waits for the host to settle, and then times f.
func (c *Clock) Time(f func() error) error { return c.TimeAndRead(f, nil) }

// TimeAndRead is Time, with the clock running on through read.
func (c *Clock) TimeAndRead(f, read func() error) error {
	if err := c.settle(); err != nil {
		return err
	}
	start := time.Now()
	if err := f(); err != nil {
		return err
	}
	c.result.Took = append(c.result.Took, time.Since(start))
	if read == nil {
		return nil
	}
	err := read()
	c.result.Read = append(c.result.Read, time.Since(start))
	return err
}

func (c *Clock) note(t client.Timing) { c.result.steps = append(c.result.steps, t.Steps...) }

// Interleave takes turns between trials, after one round that warms the caches and does not
// count. settle must let the tail of one run, such as a teardown or a refill, end.
func Interleave(ctx context.Context, runs int, settle func() error, trials ...Trial) ([]Result, error) {
	results := make([]Result, len(trials))
	for round := range runs + 1 {
		for i, try := range trials {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			clock := Clock{settle: settle, result: results[i]}
			if err := try(&clock); err != nil {
				return nil, err
			}
			if round > 0 {
				results[i] = clock.result
			}
		}
	}
	return results, nil
}

// Runs is how often a quick measure runs.
type Runs int

// DefaultRuns gives the published figures.
const DefaultRuns = 20

// Quick is for a run of less than a second or so.
func (r Runs) Quick() int { return int(r) }

// Long is for a run of some seconds.
func (r Runs) Long() int { return (int(r) + 3) / 4 }

// Heavy is for a run that takes ten seconds or more, with all that it needs before and after.
func (r Runs) Heavy() int { return (int(r) + 6) / 7 }

// Sleep fails if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
