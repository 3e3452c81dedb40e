package machine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

// What an organization keeps of the steps of its builds.
const (
	maxCachedSteps     = 256
	maxCachedStepBytes = 20 << 30
	cachedStepLife     = 14 * 24 * time.Hour
)

// cachedStepsName stands for them in a Usage. No image can have it.
const cachedStepsName = "(cached steps)"

// stepCache mirrors the table of cached steps. They form trees, which are cut from
// their tips, since a step is found only through those before it. Nothing needs a
// cached step: a Draft clones its disk.
type stepCache struct {
	// mu comes after images.mu.
	mu     sync.Mutex
	byDisk map[string]store.CachedStep
}

func (mg *Manager) loadSteps(ctx context.Context) error {
	rows, err := mg.cfg.Store.Read.CachedStepsOnNode(ctx, mg.node())
	mg.steps.byDisk = map[string]store.CachedStep{}
	for _, row := range rows {
		mg.steps.byDisk[row.Disk] = row
	}
	return err
}

// captures returns the disks of each organization's steps.
func (sc *stepCache) captures() map[string][]capture {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	all := map[string][]capture{}
	for _, s := range sc.byDisk {
		all[s.Org] = append(all[s.Org], capture{disk: s.Disk})
	}
	return all
}

// findLocked returns the step that has the same place as like.
func (sc *stepCache) findLocked(like store.CachedStep) (store.CachedStep, bool) {
	for _, s := range sc.byDisk {
		if s.Org == like.Org && s.Parent == like.Parent && s.Step == like.Step {
			return s, true
		}
	}
	return store.CachedStep{}, false
}

// subtreeLocked returns a step with all that follow it.
func (sc *stepCache) subtreeLocked(root store.CachedStep) []store.CachedStep {
	all := []store.CachedStep{root}
	for _, s := range sc.byDisk {
		if s.Parent == root.Disk {
			all = append(all, sc.subtreeLocked(s)...)
		}
	}
	return all
}

// prunable returns up to n steps, the longest unused first. Each is unwanted, and is
// followed by none that stays.
func prunable(steps map[string]store.CachedStep, n int, unwanted func(store.CachedStep) bool) (doomed []store.CachedStep) {
	children := map[string]int{}
	for _, s := range steps {
		children[s.Parent]++
	}
	left := slices.DeleteFunc(slices.Collect(maps.Values(steps)), func(s store.CachedStep) bool { return !unwanted(s) })
	slices.SortFunc(left, func(a, b store.CachedStep) int {
		return cmp.Or(cmp.Compare(a.UsedAt, b.UsedAt), cmp.Compare(a.Disk, b.Disk))
	})
	for len(doomed) < n {
		i := slices.IndexFunc(left, func(s store.CachedStep) bool { return children[s.Disk] == 0 })
		if i < 0 {
			break
		}
		children[left[i].Parent]--
		doomed, left = append(doomed, left[i]), slices.Delete(left, i, i+1)
	}
	return doomed
}

// pruneSteps deletes what prunable returns, and reports whether there was any.
func (mg *Manager) pruneSteps(ctx context.Context, n int, unwanted func(store.CachedStep) bool) bool {
	mg.steps.mu.Lock()
	defer mg.steps.mu.Unlock()
	doomed := prunable(mg.steps.byDisk, n, unwanted)
	err := mg.deleteStepsLocked(ctx, doomed)
	if err != nil {
		mg.cfg.Log.Error("cannot delete cached steps", "error", err)
	}
	return len(doomed) > 0 && err == nil
}

func (mg *Manager) deleteStepsLocked(ctx context.Context, doomed []store.CachedStep) error {
	if len(doomed) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	err := mg.cfg.Store.Write(ctx, func(q *store.Queries) (err error) {
		for _, s := range doomed {
			err = cmp.Or(err, q.DeleteCachedStep(ctx, s.Disk))
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, s := range doomed {
		delete(mg.steps.byDisk, s.Disk)
		err = errors.Join(err, mg.cfg.Pool.Remove(disk.Disks, s.Disk))
	}
	return err
}

const everyStep = 1 << 30

// DropSteps deletes the cached steps whose owners are unwanted, but for those that
// others go on from.
func (mg *Manager) DropSteps(ctx context.Context, org string, unwanted func(owner string) bool) {
	mg.pruneSteps(ctx, everyStep, func(s store.CachedStep) bool { return s.Org == org && unwanted(s.Owner) })
}

// ForgetSteps deletes the cached steps of an organization that has been deleted.
func (mg *Manager) ForgetSteps(org string) { mg.yieldSteps(mg.closing, org) }

// yieldSteps deletes an organization's cached steps, and reports whether it had any.
func (mg *Manager) yieldSteps(ctx context.Context, org string) bool {
	return mg.pruneSteps(ctx, everyStep, func(s store.CachedStep) bool { return s.Org == org })
}

// shedSteps deletes cached steps, the longest unused first, while the pool is short.
func (mg *Manager) shedSteps(ctx context.Context) {
	for n := 4; ctx.Err() == nil; n *= 2 {
		free, err := mg.cfg.Pool.MakeRoom(ctx, lowSpace)
		if err != nil || free >= lowSpace || !mg.pruneSteps(ctx, n, func(store.CachedStep) bool { return true }) {
			return
		}
		time.Sleep(shedPause)
	}
}

// collectSteps deletes those that are old, or whose base has no name.
func (mg *Manager) collectSteps(ctx context.Context, named map[string]bool) {
	mg.pruneSteps(ctx, everyStep, func(s store.CachedStep) bool {
		return !named[s.Digest] || time.Since(store.TimeOf(s.UsedAt)) > cachedStepLife
	})
}

// trimSteps holds an organization's cached steps to their number and their size.
func (mg *Manager) trimSteps(ctx context.Context, org string) {
	for n := 1; ; n *= 2 {
		s, steps := &survey{ctx: ctx, pool: mg.cfg.Pool}, mg.steps.captures()[org]
		over := len(steps) - maxCachedSteps
		if over <= 0 && s.union(steps).Bytes() > maxCachedStepBytes {
			over = n
		}
		if over <= 0 || !mg.pruneSteps(ctx, over, func(s store.CachedStep) bool { return s.Org == org }) {
			return
		}
	}
}

func (s *survey) union(steps []capture) disk.Blocks {
	all := make([]disk.Blocks, len(steps))
	for i, c := range steps {
		all[i] = s.blocks(disk.Disks, c.disk)
	}
	return disk.Union(all...)
}

// surveySteps enters each organization's cached steps as one thing. Those of org
// become the last of u's images, which must have room for it.
func (mg *Manager) surveySteps(s *survey, org string, u *Usage) {
	for owner, steps := range mg.steps.captures() {
		var share *Share
		blocks := s.union(steps)
		if owner == org {
			u.Images = append(u.Images, ImageUsage{Name: cachedStepsName, TemplateBytes: blocks.Bytes()})
			share = &u.Images[len(u.Images)-1].Share
		}
		s.owners.enter(blocks, share)
		s.pieces.enter(blocks, nil)
	}
}
