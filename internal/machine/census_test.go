package machine

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/store"
)

// newRecordKeeper returns a single host's manager that has records and no runtimes.
func newRecordKeeper(t *testing.T) *Manager {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "roost.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return &Manager{cfg: Config{Store: db, Log: slog.Default()}, machines: map[Ref]*machine{}, closing: t.Context()}
}

func enrol(mg *Manager, row store.Machine) *machine {
	m := mg.newMachine(row)
	mg.enrolLocked(m)
	return m
}

// digestOf describes all that a census says.
func digestOf(c *census) string {
	names := func(set tally[*machine]) (all []string) {
		for m, n := range set {
			all = append(all, fmt.Sprint(m.ref, n))
		}
		return slices.Sorted(slices.Values(all))
	}
	text := fmt.Sprintln(names(c.live), names(c.alarmed), names(c.withVolumes), c.running, c.uids, c.bases, c.programs, c.policies, c.creators)
	for _, family := range slices.Sorted(maps.Keys(c.families)) {
		text += fmt.Sprintln(family, names(c.families[family]))
	}
	for _, org := range slices.Sorted(maps.Keys(c.orgs)) {
		o := c.orgs[org]
		text += fmt.Sprintln(org, o.listed, o.running, o.paused)
		for _, m := range o.byName {
			text += fmt.Sprintln(m.ref, m.labels)
		}
	}
	return text
}

func TestACensusThatFollowsChangesEqualsAFreshOne(t *testing.T) {
	mg, random := newRecordKeeper(t), rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for step := range 2000 {
		ref := Ref{Org: pick("acme", "globex"), Name: pick("a", "b", "c", "d", "e")}
		m := mg.machines[ref]
		if m == nil {
			m = enrol(mg, store.Machine{Org: ref.Org, Name: ref.Name, UID: int64(step), Family: pick("f", "g"), Intent: intentCreate, CreatorToken: pick("", "t")})
		}
		switch row := m.row; random.IntN(6) {
		case 0:
			m.forget()
			m.publish(row) // as a late clean-up may
		case 1:
			m.amendLocked(func() { m.standing.claims = random.IntN(2) })
		default:
			row.State, row.Intent = pick("running", "paused", "hibernated", "stopped"), pick("", "", intentStop, intentDestroy)
			row.Labels, row.Volumes, row.WakeAt = pick("null", `["x"]`), pick("", "[]"), random.Int64N(2)
			row.ImageDigest, row.Agent, row.Runtime, row.Egress = pick("i", "j"), pick("k", "l"), pick("m", "n"), pick("", "p")
			m.publish(row)
		}
		fresh := &Manager{cfg: mg.cfg, machines: map[Ref]*machine{}}
		for _, m := range mg.machines {
			twin := fresh.newMachine(m.row)
			twin.standing.claims = m.standing.claims
			fresh.enrolLocked(twin)
		}
		if got, want := digestOf(&mg.census), digestOf(&fresh.census); got != want {
			t.Fatalf("after step %d the census is\n%s\nwant\n%s", step, got, want)
		}
	}
}

func TestOnlyAMemoryKeepsItsPrograms(t *testing.T) {
	mg := newRecordKeeper(t)
	for _, state := range []State{Hibernated, Stopped} {
		enrol(mg, store.Machine{Name: string(state), State: string(state), ImageDigest: "base", Agent: "agent of " + string(state), Runtime: "runsc"})
	}
	bases, programs := mg.census.blobs()
	if !reflect.DeepEqual(bases, tally[string]{"base": 2}) || !reflect.DeepEqual(programs, tally[string]{"agent of hibernated": 1, "runsc": 1}) {
		t.Errorf("the machines need %v and %v", bases, programs)
	}
}
