package bench

import (
	"context"
	"time"
)

// Measure is a part of "roost bench".
type Measure struct {
	Name string
	// OnRequest marks one that could push a busy host's other machines out of its memory.
	OnRequest bool

	// labels has one for each trial.
	labels []string
	runs   func(Runs) int
	trials func(context.Context, *Lab) ([]Trial, error)
}

// Suite is in the order that it runs.
var Suite = []Measure{
	{Name: "create", labels: []string{"Create"}, runs: Runs.Quick, trials: creates(1)},
	{Name: "burst", OnRequest: true, labels: []string{"50 creates at once"}, runs: Runs.Heavy, trials: creates(50)},
	onOne("exec", "true in a running machine", Runs.Quick, 0, (*Machine).ExecTrial),
	onOne("resume", "Resume from paused, the resume alone", Runs.Quick, 0, (*Machine).ResumeTrial),
	onOne("boot", "Cold boot", Runs.Long, 0, (*Machine).BootTrial),
	onOne("wake", "Wake from hibernated, idle", Runs.Quick, 0, (*Machine).WakeTrial),
	onOne("wake-1g", "Wake with 1 GiB in use", Runs.Heavy, 1024, (*Machine).WakeTrial),
	onOne("fork", "Fork, idle", Runs.Quick, 0, forkInto(1)),
	onOne("fork-200m", "Fork with 200 MiB in use", Runs.Long, 200, forkInto(1)),
	onOne("fork-ten", "Fork into ten", Runs.Long, 0, forkInto(10)),
	{
		Name: "refork", labels: []string{"First fork with 500 MiB in use", "Second fork, nothing changed"}, runs: Runs.Heavy,
		trials: func(ctx context.Context, l *Lab) ([]Trial, error) { return l.ReforkTrials(ctx, 500), nil },
	},
	onOne("checkpoint", "Checkpoint after writing 1 MiB", Runs.Quick, 0, func(m *Machine, ctx context.Context) Trial {
		return m.CheckpointTrial(ctx, WriteOneMiB)
	}),
	onOne("restore", "Restore", Runs.Quick, 0, (*Machine).RestoreTrial),
	{
		Name: "transfer", labels: []string{"Upload of 1 GiB", "Download of 1 GiB"}, runs: Runs.Heavy,
		trials: func(ctx context.Context, l *Lab) ([]Trial, error) {
			m, err := l.New(ctx, 0)
			return m.transferTrials(ctx, 1024), err
		},
	},
}

func creates(count int) func(context.Context, *Lab) ([]Trial, error) {
	return func(ctx context.Context, l *Lab) ([]Trial, error) { return []Trial{l.CreateTrial(ctx, count)}, nil }
}

func forkInto(count int) func(*Machine, context.Context) Trial {
	return func(m *Machine, ctx context.Context) Trial { return m.ForkTrial(ctx, count) }
}

// onOne is a measure of one trial, on a machine with that many MiB in use.
func onOne(name, label string, runs func(Runs) int, mebibytes int, trial func(*Machine, context.Context) Trial) Measure {
	return Measure{Name: name, labels: []string{label}, runs: runs, trials: func(ctx context.Context, l *Lab) ([]Trial, error) {
		m, err := l.New(ctx, mebibytes)
		if err != nil {
			return nil, err
		}
		return []Trial{trial(m, ctx)}, nil
	}}
}

// Figure is a result, and what it is of.
type Figure struct {
	Label string
	Result
}

// settleTime lets the server replace what it keeps ready, which its API does not show.
const settleTime = time.Second

// Take leaves machines in the lab, for Clear.
func (m Measure) Take(ctx context.Context, l *Lab, runs Runs) ([]Figure, error) {
	trials, err := m.trials(ctx, l)
	if err != nil {
		return nil, err
	}
	results, err := Interleave(ctx, m.runs(runs), func() error { return Sleep(ctx, settleTime) }, trials...)
	figures := make([]Figure, len(results))
	for i, result := range results {
		figures[i] = Figure{m.labels[i], result}
	}
	return figures, err
}
