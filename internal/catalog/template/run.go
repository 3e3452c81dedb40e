package template

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/roostvm/roost/internal/catalog/build"
	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// The steps of a log and of a failure, beside the numbered ones.
const (
	stepBase     = "base"
	stepFinalize = "finalize"
)

// run is one build at work.
type run struct {
	*Service
	*job
	order
	draft *machine.Draft
	state state
}

func (s *Service) runInSlot(ctx context.Context, j *job, o order) error {
	s.mu.Lock()
	if s.orgSlots[j.org] == nil {
		s.orgSlots[j.org] = semaphore.NewWeighted(maxRunningOfOrg)
	}
	own := s.orgSlots[j.org]
	s.mu.Unlock()
	for _, slots := range []*semaphore.Weighted{own, s.slots} {
		if !slots.TryAcquire(1) {
			j.log.say(levelInfo, "Waiting for other builds to end")
			if err := slots.Acquire(ctx, 1); err != nil {
				return err
			}
		}
		defer slots.Release(1)
	}
	return (&run{Service: s, job: j, order: o}).all(ctx)
}

func (r *run) all(ctx context.Context) error {
	began, from := time.Now(), "FROM "+brief(cmp.Or(r.spec.FromImage, r.spec.FromTemplate))
	r.log.begin(stepBase)
	base, err := r.obtain(ctx)
	if err == nil {
		r.draft, err = r.cfg.Machines.NewDraft(ctx, machine.Ref{Org: r.org, Name: base.Image}, machine.DraftOptions{Owner: r.Name, Size: r.size})
	}
	if err != nil {
		return build.Blame(plan.Origin{Place: stepBase, Text: "FROM"}, err)
	}
	defer r.draft.Close()
	if r.spec.Start == "" && r.spec.Ready == "" {
		r.spec.Start, r.spec.Ready = base.start, base.ready
	} else if r.spec.Start == "" {
		r.spec.Start = base.start
	}
	if err := r.fitToInterpreter(); err != nil {
		return err
	}
	prepare := func(ctx context.Context, b *machine.Builder) error { return r.prepare(ctx, b, base.Tagged) }
	if err := r.step(ctx, plan.Origin{Place: stepBase, Text: from}, stepBase, fmt.Sprint(stepBase, base.Tagged), r.spec.Force, prepare); err != nil {
		return err
	}
	for i, step := range r.spec.Steps {
		number := strconv.Itoa(i + 1)
		r.log.begin(number)
		apply := func(ctx context.Context, b *machine.Builder) error { return r.apply(ctx, b, step) }
		label := fmt.Sprintf("%s/%d", number, len(r.spec.Steps))
		if err := r.step(ctx, plan.Origin{Place: "step " + number, Text: step.String()}, label, step.key(), step.Force, apply); err != nil {
			return err
		}
	}
	r.log.begin(stepFinalize)
	return r.finalize(ctx, began)
}

// step takes a step from the cache, or else does it and leaves it there.
func (r *run) step(ctx context.Context, o plan.Origin, label, key string, force bool, do func(context.Context, *machine.Builder) error) error {
	if !force {
		note, skipped, err := r.draft.Skip(ctx, key)
		if err != nil {
			return err
		} else if skipped {
			r.log.say(levelInfo, "CACHED [%s] %s", label, o.Text)
			r.state = state{}
			return json.Unmarshal([]byte(note), &r.state)
		}
	}
	r.log.say(levelInfo, "[%s] %s", label, o.Text)
	b, booted, err := r.draft.Builder(ctx)
	if err != nil {
		return build.Blame(o, err)
	}
	if booted {
		err = quiet(ctx, b)
	}
	if err == nil {
		err = do(ctx, b)
	}
	if err == nil {
		note, _ := json.Marshal(r.state) // strings cannot fail
		err = r.draft.Keep(ctx, key, string(note))
	}
	if err != nil {
		return build.Blame(o, cmp.Or(b.Err(), err))
	}
	return nil
}

// finalize boots the template as its sandboxes will be, and saves it.
func (r *run) finalize(ctx context.Context, began time.Time) error {
	config := r.draft.Config()
	config.Env, config.User, config.WorkDir, config.Entrypoint, config.Cmd = r.state.Env, r.state.User, r.state.Dir, nil, nil
	b, err := r.draft.Finish(ctx, config)
	if err != nil {
		return build.Blame(plan.Origin{Place: stepFinalize, Text: "booting the template"}, err)
	}
	if _, err := r.variables(ctx, b, r.state.User, "HOME"); err != nil { // or no sandbox could run a command
		return build.Blame(plan.Origin{Place: stepFinalize, Text: "the template's user"}, cmp.Or(b.Err(), err))
	}
	if err := r.startUp(ctx, b); err != nil {
		return err
	}
	warm := r.draft.Base() == image.Interpreter
	if warm {
		r.log.say(levelInfo, "[%s] Warming the interpreter", stepFinalize)
		if err := warmKernel(ctx, b); err != nil {
			r.log.say(levelWarn, "The interpreter did not start, so sandboxes of this template may fail to run code: %.500v", err)
		}
	}
	r.log.say(levelInfo, "[%s] Saving the template, after %v", stepFinalize, time.Since(began).Round(100*time.Millisecond))
	tag := store.TemplateTag{Org: r.org, Template: r.Template, Name: r.Name, Build: r.ID, StartCommand: r.spec.Start, ReadyCommand: r.spec.Ready}
	n := naming(ctx, tag, r.job.Tags)
	recordTag := n.Record
	n.Source, n.Record = "E2B template, from "+r.draft.Base(), func(q *store.Queries, name string) error {
		if err := recordTag(q, name); err != nil || name != n.Names[0] {
			return err
		}
		return r.recordEnd(context.WithoutCancel(ctx), q, Ready, "", "")
	}
	err = r.draft.Save(ctx, warm || r.spec.Start != "" || r.spec.Ready != "", n)
	if fault.KindOf(err) == fault.Conflict { // its words are about a machine that the user knows nothing of
		return fault.New(fault.Invalid, "the template's processes cannot be saved: %s; start those in the sandbox instead", whyUnsaved)
	}
	return err
}
