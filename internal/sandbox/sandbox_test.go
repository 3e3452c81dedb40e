package sandbox

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

func sandboxWith(state machine.State, record machine.Sandbox) Sandbox {
	return Sandbox{machine.Info{ID: "uuid", Org: "acme", Name: record.ID, CreatorToken: "maker", State: state, Sandbox: &record}}
}

func keyWith(id string, actions ...auth.Action) auth.Principal {
	return auth.Principal{Org: "acme", TokenID: id, Limits: auth.Limits{Actions: actions}}
}

func TestIDs(t *testing.T) {
	id := newID()
	if !regexp.MustCompile(`^[a-z][a-z0-9]+$`).MatchString(id) || id == newID() {
		t.Errorf("a new id is %q", id)
	}
	// Stored sandboxes keep their ids, so the checksum must never change.
	for name, want := range map[string]bool{id: true, "sw3vbbothts3tj549cc23": true, "sw3vbbothts3tj549cc24": false, "s": false, "": false, "ci-" + id: false} {
		if IsID(name) != want {
			t.Errorf("IsID(%q) is not %t", name, want)
		}
	}
}

func TestHoldersAreBounded(t *testing.T) {
	var holders []string
	for i := range 2 * maxHolders {
		before := slices.Clone(holders)
		more := withHolder(withHolder(holders, fmt.Sprint(i)), fmt.Sprint(i))
		if !slices.Equal(holders, before) {
			t.Fatal("a shared list was changed")
		}
		holders = more
	}
	if len(holders) != maxHolders || holders[0] != fmt.Sprint(maxHolders) {
		t.Errorf("got %q", holders)
	}
}

func TestWhatAConnectDoesToTheDeadline(t *testing.T) {
	early, late := time.Unix(100, 0), time.Unix(200, 0)
	owner, visitor := keyWith("other", auth.Exec, auth.Lifecycle, auth.Destroy), keyWith("other", auth.Exec, auth.Lifecycle)
	for name, c := range map[string]struct {
		p           auth.Principal
		before      machine.Sandbox
		asked, want time.Time
		spared      bool
	}{
		"it grows":                    {owner, machine.Sandbox{Deadline: early}, late, late, false},
		"it never shrinks":            {owner, machine.Sandbox{Deadline: late}, early, late, false},
		"exec alone leaves it":        {keyWith("other", auth.Exec), machine.Sandbox{Deadline: early}, late, early, false},
		"a resume sets it":            {owner, machine.Sandbox{Held: true, Deadline: late, Spared: true}, early, early, false},
		"its maker may have it end":   {keyWith("maker", auth.Exec, auth.Lifecycle), machine.Sandbox{Held: true}, early, early, false},
		"a visitor's resume may not":  {visitor, machine.Sandbox{Held: true}, early, early, true},
		"nor may a visitor take over": {visitor, machine.Sandbox{Deadline: early, Spared: true}, late, late, true},
		"an owner takes over":         {owner, machine.Sandbox{Deadline: early, Spared: true}, late, late, false},
	} {
		record := c.before
		err := connect(&record, c.p, sandboxWith(machine.Running, c.before), c.asked)
		if err != nil || !record.Deadline.Equal(c.want) || record.Spared != c.spared || !slices.Contains(record.Holders, c.p.TokenID) {
			t.Errorf("%s: got %+v, %v", name, record, err)
		}
	}
	held := machine.Sandbox{Held: true}
	if err := connect(&held, keyWith("maker", auth.Exec), sandboxWith(machine.Hibernated, held), late); fault.KindOf(err) != fault.Forbidden {
		t.Errorf("a resume with exec alone: %v", err)
	}
}

func TestOnlyARunningSandboxHasADeadline(t *testing.T) {
	past := time.Now().Add(-time.Hour)
	for _, c := range []struct {
		state        machine.State
		record       machine.Sandbox
		found, needs bool
	}{
		{machine.Running, machine.Sandbox{Deadline: time.Now().Add(time.Hour)}, true, false},
		{machine.Hibernated, machine.Sandbox{Deadline: past}, false, true},
		{machine.Running, machine.Sandbox{Deadline: past, AutoPause: true}, true, true},
		{machine.Running, machine.Sandbox{Deadline: past, Spared: true}, true, true},
		{machine.Hibernated, machine.Sandbox{Deadline: past, Held: true}, true, false},
		{machine.Paused, machine.Sandbox{Deadline: past, Held: true}, true, true},
	} {
		s := sandboxWith(c.state, c.record)
		sv := &Service{byID: map[string]*entry{"": {Sandbox: s}}}
		if _, err := sv.Find(""); (err == nil) != c.found || s.needsExpiry(time.Now()) != c.needs || (len(sv.all()) == 1) != c.found {
			t.Errorf("%+v: Find gave %v, and needsExpiry %t", c, err, s.needsExpiry(time.Now()))
		}
	}
}

func TestOnlyUndoneWorkPutsOffATimeout(t *testing.T) {
	now, failure := time.Unix(100, 0), errors.New("no room")
	for name, c := range map[string]struct {
		s      Sandbox
		err    error
		putOff bool
	}{
		"a kill that failed":         {sandboxWith(machine.Stopped, machine.Sandbox{Deadline: now}), failure, true},
		"memory that stays in RAM":   {sandboxWith(machine.Paused, machine.Sandbox{Held: true}), nil, true},
		"a pause that is done":       {sandboxWith(machine.Hibernated, machine.Sandbox{Held: true}), nil, false},
		"a resume after the failure": {sandboxWith(machine.Running, machine.Sandbox{Deadline: now.Add(time.Second)}), failure, false},
		"a timeout that is new":      {sandboxWith(machine.Running, machine.Sandbox{Deadline: now}), nil, false},
	} {
		e := &entry{Sandbox: c.s, expiring: true}
		if e.expired(c.err, now); e.expiring || e.notBefore.After(now) != c.putOff {
			t.Errorf("%s: the next attempt is at %s", name, e.notBefore)
		}
	}
}

func TestAPauseEndsOnlyTheCallsBeforeIt(t *testing.T) {
	sv := &Service{byID: map[string]*entry{}}
	step := func(state machine.State, held bool) Sandbox {
		s := sandboxWith(state, machine.Sandbox{ID: "s", Held: held, AutoPause: true})
		sv.changed(machine.Change{After: s.Info})
		return s
	}
	var earlier, later error
	defer sv.Follow(keyWith("maker"), step(machine.Running, false), func(cause error) { earlier = cause })()
	step(machine.Running, true)
	if step(machine.Running, false); earlier != nil {
		t.Errorf("a pause that was refused ended a call: %v", earlier)
	}
	defer sv.Follow(keyWith("maker"), step(machine.Running, true), func(cause error) { later = cause })()
	step(machine.Paused, true)
	s := step(machine.Hibernated, true)
	if !errors.Is(earlier, ErrPaused) || later != nil {
		t.Errorf("a pause ended the calls with %v and %v", earlier, later)
	}
	if sv.changed(machine.Change{Before: s.Info, Destroyed: true}); fault.KindOf(later) != fault.NotFound {
		t.Errorf("a kill ended a call with %v", later)
	}
}

func TestAListGoesOnFromAPlaceThatIsGone(t *testing.T) {
	sv, all := &Service{byID: map[string]*entry{}}, map[string]Sandbox{}
	for _, id := range strings.Split("caebd", "") {
		all[id] = sandboxWith(machine.Running, machine.Sandbox{ID: id})
		sv.changed(machine.Change{After: all[id].Info})
	}
	sv.changed(machine.Change{Before: all["c"].Info, Destroyed: true})
	for want, o := range map[string]ListOptions{
		"abd": {}, "ab": {Limit: 2}, "bd": {After: all["a"].Place()}, "d": {After: all["c"].Place()}, "": {After: all["d"].Place()},
		"dba": {NewestFirst: true}, "ba": {NewestFirst: true, After: all["c"].Place()}, "b": {NewestFirst: true, After: all["d"].Place(), Limit: 1},
	} {
		got := ""
		for _, s := range sv.listHere(o, func(s Sandbox) bool { return s.SandboxID() != "e" }) {
			got += s.SandboxID()
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", o, got, want)
		}
	}
}

func TestOnlyASavedPauseEndsTheWatchOnADeadline(t *testing.T) {
	sv := &Service{byID: map[string]*entry{}}
	var s Sandbox
	for _, c := range []struct {
		state       machine.State
		held, timed bool
	}{{machine.Running, false, true}, {machine.Paused, true, true}, {machine.Hibernated, true, false}, {machine.Hibernated, false, true}} {
		s = sandboxWith(c.state, machine.Sandbox{ID: "s", Held: c.held})
		if sv.changed(machine.Change{After: s.Info}); (sv.timed["s"] != nil) != c.timed {
			t.Errorf("%+v: it is not so", c)
		}
	}
	if sv.changed(machine.Change{Before: s.Info, Destroyed: true}); len(sv.timed) > 0 {
		t.Error("a killed sandbox is still watched")
	}
}
