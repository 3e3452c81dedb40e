package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// checkTimeout is how long a healthy agent may take to answer.
const checkTimeout = 10 * time.Second

// Health is the result of a check.
type Health struct {
	Info
	Healthy bool
	// Reason is empty for a machine that runs and answers.
	Reason string
}

// Check asks a running machine's agent to look at its disk. It wakes no machine,
// keeps none awake, and waits for no operation.
func (mg *Manager) Check(ctx context.Context, ref Ref) (Health, error) {
	m, err := mg.find(ref)
	if err != nil {
		return Health{}, err
	}
	m.mu.Lock()
	info, r, l := infoOf(m.row), m.run, m.link
	m.mu.Unlock()
	switch {
	case r != nil && r.starved.Load():
		return Health{Info: info, Reason: errStarved(ref).Error()}, nil
	case info.State != Running || r == nil || l == nil:
		return unasked(info), nil
	}
	asking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err = l.agent.Stat(asking, wire.Path{Path: "/", AsRoot: true})
	if err == nil || ctx.Err() != nil {
		return Health{Info: info, Healthy: err == nil}, ctx.Err()
	}
	if _, answered := errors.AsType[*wire.Error](err); answered {
		return Health{Info: info, Reason: "the machine cannot read its disk; run: roost restart " + ref.Name}, nil
	}
	if now := m.info(); now.State != Running || now.BootID != info.BootID || !now.LastRunning.Equal(info.LastRunning) {
		return unasked(now), nil // it slept or stopped under the question
	}
	reason := fmt.Sprintf("the machine gave no answer in %s; if that lasts, run: roost restart %s", checkTimeout, ref.Name)
	return Health{Info: info, Reason: reason}, nil
}

func unasked(info Info) Health {
	reason := fmt.Sprintf("the machine is %s, and a check does not wake it", info.State)
	if info.State == Running {
		reason = "the machine is starting or has just started, and was not asked"
	}
	return Health{Info: info, Healthy: true, Reason: reason}
}
