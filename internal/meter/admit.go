package meter

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

// refusalQuiet is the least time between two events about one limit's refusals.
const refusalQuiet = time.Minute

// AdmitRunning says whether n more of an organization's machines may run. It calls
// running only where there is a limit. The caller keeps that count from changing
// until those that are admitted are in it.
func (mt *Meter) AdmitRunning(org string, n int, running func() int) error {
	if err := mt.CheckAllowance(org); err != nil {
		return err
	}
	limit := int(mt.Limits(org).Running)
	if limit == None {
		return nil
	}
	now := running()
	if now+n <= limit {
		return nil
	}
	return fault.Over(fault.Count{Code: fault.CodeConcurrent, Limit: limit, Current: now},
		"the organization's limit on running machines is %d; it has %d, and %d more would pass it; pause or stop one, "+
			"wait for one to fall asleep, or %s --running N", limit, now, n, askOperator(org))
}

// AdmitCreations counts n new machines against the creation rate, or refuses them all.
func (mt *Meter) AdmitCreations(org string, n int) error {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	return mt.orgLocked(org).admitCreations(n, mt.now())
}

func (o *org) admitCreations(n int, now int64) error {
	limit, window, recent := int(o.limits.Creations), o.limits.CreationWindow, o.creationsInWindow(now)
	if excess := len(recent) + n - limit; limit != None && excess > 0 {
		count := fault.Count{Code: fault.CodeCreationRate, Limit: limit, Current: len(recent), Window: window}
		why := fmt.Sprintf("%d at once can never fit; ask for fewer", n)
		if n <= limit {
			count.RetryAfter = timeOf(recent[excess-1]).Add(window).Sub(timeOf(now))
			why = fmt.Sprintf("it has made %d; try again in %s", len(recent), showDuration(count.RetryAfter+time.Second-1))
		}
		if limit == 0 {
			return fault.Over(count, "the organization may create no machines; %s --create-rate N/1m", askOperator(o.name))
		}
		return fault.Over(count, "the organization's limit on new machines is %d in %s, and %s, or %s --create-rate N/%[2]s",
			limit, showDuration(window), why, askOperator(o.name))
	}
	o.creations = o.creationsSince(now - maxWindow.Milliseconds())
	if len(o.creations) > 0 {
		now = max(now, o.creations[len(o.creations)-1]) // in order, whatever the clock does
	}
	o.creations = append(o.creations, slices.Repeat([]int64{now}, n)...)
	return nil
}

func (o *org) creationsInWindow(now int64) []int64 {
	return o.creationsSince(now - o.limits.CreationWindow.Milliseconds())
}

func (o *org) creationsSince(after int64) []int64 {
	first, _ := slices.BinarySearch(o.creations, after+1)
	return o.creations[first:]
}

// CheckAllowance returns an error while an organization's runtime allowance is spent.
func (mt *Meter) CheckAllowance(org string) error {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	o, now := mt.orgLocked(org), mt.now()
	if !o.allowanceSpent(now) {
		return nil
	}
	limit, renews := o.limits.Runtime, timeOf(monthAfter(now))
	count := fault.Count{Code: fault.CodeAllowance, Limit: int(limit.Seconds()), Current: int(o.runtimeAt(now) / 1000)}
	if limit == 0 {
		return fault.Over(count, "the organization has no runtime allowance, so its machines sleep, and nothing is deleted; %s --runtime HOURS", askOperator(org))
	}
	count.RetryAfter = renews.Sub(timeOf(now))
	return fault.Over(count, "the organization has spent its runtime allowance of %s a month, so its machines sleep, and nothing is deleted; "+
		"they can wake again on %s (UTC), or %s --runtime HOURS", showDuration(limit), renews.Format(time.DateOnly), askOperator(org))
}

func (o *org) allowanceSpent(now int64) bool {
	return o.limits.Runtime != None && o.runtimeAt(now) >= o.limits.Runtime.Milliseconds()
}

// runtimeAt is the month's running time, with what no reading has yet charged.
func (o *org) runtimeAt(now int64) int64 {
	o.turnMonth(now)
	used := o.runtime
	for t := range o.tabs {
		if t.running {
			used += max(now-max(t.at, o.month), 0)
		}
	}
	return used
}

func (o *org) turnMonth(now int64) {
	if month := monthOf(now); month > o.month {
		o.month, o.runtime = month, 0
	}
}

// Refused tells the journal that a limit has turned a request away, unless it was
// just told so. It returns err, which may be any error or none.
func (mt *Meter) Refused(org string, err error) error {
	count := fault.CountOf(err)
	if count == nil {
		return err
	}
	mt.mu.Lock()
	defer mt.mu.Unlock()
	if o, now := mt.orgLocked(org), mt.now(); now-o.refusedAt[count.Code] >= refusalQuiet.Milliseconds() {
		o.refusedAt[count.Code] = now
		mt.cfg.Journal.Emit(journal.Event{Org: org, Type: "limit.reached", Message: err.Error(), Detail: journal.Detail{"code": count.Code}})
	}
	return err
}

// Review returns the standing of the organizations that have any limit, and tells
// the journal of those that have come to one or left it.
func (mt *Meter) Review() map[string]Standing {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	now, limited := mt.now(), map[string]Standing{}
	for name, o := range mt.orgs {
		if o.limits == NoLimits && !o.spent && !o.full {
			continue
		}
		s := o.standing(now)
		tell := func(kind, message string) {
			if mt.leading || !mt.cfg.Store.Shared() {
				mt.cfg.Journal.Emit(journal.Event{Org: name, Type: kind, Message: message})
			}
		}
		switch {
		case s.AllowanceSpent && !o.spent:
			tell("allowance.spent", "the runtime allowance of "+showDuration(s.Limits.Runtime)+" a month is spent, so the machines sleep")
		case !s.AllowanceSpent && o.spent:
			tell("allowance.renewed", "the machines can wake again")
		}
		switch {
		case s.DiskFull && !o.full:
			tell("limit.disk_full", showBytes(s.StoredBytes)+" is stored, and the disk limit is "+showBytes(s.Limits.DiskBytes))
		case !s.DiskFull && o.full:
			tell("limit.disk_freed", "what is stored is within the disk limit again")
		}
		o.noteFullness()
		limited[name], o.spent, o.full = s, s.AllowanceSpent, s.DiskFull
	}
	return limited
}

func askOperator(org string) string { return "ask the operator to run: roost limits set --org " + org }

func showBytes(n int64) string { return units.BytesSize(float64(n)) }

// showDuration writes whole seconds, and 1h for 1h0m0s.
func showDuration(d time.Duration) string {
	text := d.Truncate(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	return strings.Replace(text, "h0m", "h", 1)
}
