package sandbox

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
)

const (
	maxMetadataBytes = 64 << 10
	// maxHolders bounds the tokens whose signed URLs a sandbox recognizes.
	maxHolders = 16
)

// withHolder forgets the token that was given a way in longest ago, if it must.
func withHolder(holders []string, id string) []string {
	if slices.Contains(holders, id) {
		return holders
	}
	return append(slices.Clone(holders[max(0, len(holders)+1-maxHolders):]), id)
}

func check(record machine.Sandbox) error {
	size := 0
	for key, value := range record.Metadata {
		size += len(key) + len(value) + len(`"":"",`)
	}
	switch {
	case size > maxMetadataBytes:
		return fault.New(fault.Invalid, "the metadata has %d bytes and may have %d; put large values in files", size, maxMetadataBytes)
	case record.AutoResume && (!record.AutoPause || record.AutoPauseDiskOnly):
		return fault.New(fault.Invalid, "autoResume needs a timeout that pauses the sandbox and keeps its memory; set lifecycle.onTimeout to pause")
	}
	return nil
}

// Create authorizes and makes a sandbox that o.Sandbox describes, but for its id.
func (sv *Service) Create(ctx context.Context, p auth.Principal, o machine.Options) (Sandbox, error) {
	record := *o.Sandbox
	record.ID, record.Holders, o.Sandbox = newID(), []string{p.TokenID}, &record
	name := p.Prefix + record.ID
	o, err := sv.cfg.Guard.Create(p, name, o)
	if err != nil {
		return Sandbox{}, err
	}
	if err := check(record); err != nil {
		return Sandbox{}, err
	}
	if _, err := sv.key.get(sv.cfg.Secrets); err != nil { // or nobody could get in
		return Sandbox{}, err
	}
	m, err := sv.cfg.Machines.Create(ctx, machine.Ref{Org: p.Org, Name: name}, o)
	if err != nil {
		var volumes []string
		for _, mount := range o.Volumes {
			volumes = append(volumes, mount.Volume)
		}
		return Sandbox{}, sv.cfg.Guard.Discreet(ctx, p, err, volumes...)
	}
	return Sandbox{m}, sv.dropIfUnclaimed(ctx, m)
}

// dropIfUnclaimed destroys new sandboxes whose client has left without their ids. Those
// that pause at their timeout would otherwise stay for ever.
func (sv *Service) dropIfUnclaimed(ctx context.Context, made ...machine.Info) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	for _, m := range made {
		err = errors.Join(err, sv.cfg.Machines.Destroy(context.WithoutCancel(ctx), m.Ref()))
	}
	return err
}

// ConnectOptions says how a sandbox goes on.
type ConnectOptions struct {
	// Timeout is the least time that it has left afterwards.
	Timeout time.Duration
	// DiskOnly has a paused sandbox boot from its disk, and AutoPause has its timeouts
	// pause it from now on. Neither changes one that runs.
	DiskOnly, AutoPause bool
}

// Connect gives p a way in to a sandbox, and reports whether that resumed it.
func (sv *Service) Connect(ctx context.Context, p auth.Principal, s Sandbox, o ConnectOptions) (_ Sandbox, resumed bool, _ error) {
	m, err := sv.cfg.Machines.ResumeSandbox(ctx, s.Ref(), !o.DiskOnly, func(record *machine.Sandbox) error {
		if resumed = record.Held; resumed && o.AutoPause {
			record.AutoPause = true
		}
		return connect(record, p, s, time.Now().Add(o.Timeout))
	})
	return Sandbox{m}, resumed, sv.explain(s, err)
}

// connect lets a token with exec alone use a running sandbox, and leave its clock alone.
func connect(record *machine.Sandbox, p auth.Principal, s Sandbox, deadline time.Time) error {
	record.Holders = withHolder(record.Holders, p.TokenID)
	switch refusal := p.Authorize(auth.Lifecycle, guard.Target(s.Info)); {
	case record.Held && refusal != nil:
		return fault.New(fault.KindOf(refusal), "to resume a paused sandbox: %v", refusal)
	case record.Held:
		record.Deadline, record.Spared = deadline, !record.AutoPause && !mayEnd(p, s)
	case refusal == nil:
		record.Deadline, record.Spared = later(record.Deadline, deadline), record.Spared && !mayEnd(p, s)
	}
	return nil
}

// Pause saves a sandbox and stops its clock. For one that is paused already,
// machine.IsHeld is true of the error.
func (sv *Service) Pause(ctx context.Context, s Sandbox, memory bool) error {
	_, err := sv.cfg.Machines.PauseSandbox(ctx, s.Ref(), memory)
	return sv.explain(s, err)
}

// Kill destroys a sandbox, running or paused.
func (sv *Service) Kill(ctx context.Context, s Sandbox) error {
	return sv.explain(s, sv.cfg.Machines.Destroy(ctx, s.Ref()))
}

// Fork makes up to count sandboxes from s as it is at one instant. If a limit leaves room
// for fewer, it returns those along with that limit's fault.
func (sv *Service) Fork(ctx context.Context, p auth.Principal, s Sandbox, count int, timeout time.Duration) (copies []Sandbox, refusal error) {
	for count > 0 {
		made, err := sv.fork(ctx, p, s, count, timeout)
		if err == nil {
			for _, m := range made {
				copies = append(copies, Sandbox{m})
			}
			return copies, refusal
		}
		limit := fault.CountOf(err)
		if limit == nil {
			return nil, sv.explain(s, err)
		}
		count, refusal = min(count-1, limit.Limit-limit.Current), err
	}
	return nil, refusal
}

func (sv *Service) fork(ctx context.Context, p auth.Principal, s Sandbox, count int, timeout time.Duration) ([]machine.Info, error) {
	o := machine.ForkOptions{Sandbox: func(source machine.Info, name string) *machine.Sandbox {
		record := *source.Sandbox
		record.ID, record.Holders = strings.TrimPrefix(name, p.Prefix), []string{p.TokenID}
		record.Timeout, record.Spared = timeout, false
		return &record
	}}
	for range count {
		o.Names = append(o.Names, p.Prefix+newID())
	}
	made, err := sv.cfg.Machines.Fork(ctx, s.Ref(), sv.cfg.Guard.Fork(p, o))
	if err != nil {
		return nil, err
	}
	return made, sv.dropIfUnclaimed(ctx, made...)
}
