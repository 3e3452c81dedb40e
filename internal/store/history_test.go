package store

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const treeQuery = `
	SELECT m.name || ' ' || c.id || ' < ' || c.parent || ' ' || c.undoes FROM checkpoints c JOIN machines m ON m.id = c.machine
	UNION ALL SELECT name || ' now < ' || head FROM machines
	UNION ALL SELECT m.name || ' forked ' || m.fork_point || '..' || COALESCE(c.id, '')
	FROM machines m LEFT JOIN checkpoints c ON c.machine = m.parent_id AND c.branch = m.fork_branch WHERE m.parent_id <> ''
	ORDER BY 1`

func TestTheTreesOfEarlierVersions(t *testing.T) {
	for fixture, want := range map[string][]string{
		"format1.sql": {"first now < ", "web auto-1 < v2 v1", "web now < v1", "web v1 <  ", "web v2 < v1 "},
		"schema7.sql": {
			"copy auto-1 < v1 v1", "copy forked v2..auto-1", "copy now < v1", "copy v1 <  ", "store now < ",
			"web auto-1 < v2 ", "web now < auto-1", "web v1 <  ", "web v2 < v1 ",
		},
	} {
		dump, err := os.ReadFile("testdata/" + fixture)
		must(t, err)
		path := filepath.Join(t.TempDir(), "roost.db")
		old, err := connect(path, 1, "synchronous(OFF)")
		must(t, err)
		_, err = old.ExecContext(t.Context(), string(dump))
		must(t, err, old.Close())
		if got := column(t, open(t, path).readers, treeQuery); !slices.Equal(got, want) {
			t.Errorf("%s:\ngot  %q\nwant %q", fixture, got, want)
		}
	}
}

// pastLife is a machine as an earlier version recorded it, beside what truly happened.
type pastLife struct {
	sql strings.Builder
	// parents has what each checkpoint, each fork and "now" truly came from.
	parents map[string]string
	deleted map[string]bool
}

func livePastLife(random *rand.Rand, n int, deleting bool) *pastLife {
	l := &pastLife{parents: map[string]string{}, deleted: map[string]bool{}}
	var (
		named, autos int
		source, head string
		kept         []string
		rows         = map[string]string{}
	)
	addMachine := func(id, parent, source string, named, autos, uid, at int) {
		fmt.Fprintf(&l.sql, "INSERT INTO machines VALUES('%s','default','local','%[1]s','%s','%[2]s','','','','',1,1,1,1,%d,'','','stopped','','','','','','','','%s',%d,%d,%d,0,0,0);\n",
			id, parent, uid, source, named, autos, at)
	}
	name := fmt.Sprint("m", n)
	for at := 1; at <= 20; at++ {
		add := func(id, comment string) {
			rows[id] = fmt.Sprintf("INSERT INTO checkpoints VALUES('%s','%s',%d,'%s',%t,'%s','','','','',%d);\n", name, id, named+autos, comment, id[0] == 'a', source, at)
			l.parents[id], head, kept = head, id, append(kept, id)
		}
		switch step := random.IntN(5); {
		case step == 0:
			named++
			add(fmt.Sprint("v", named), "before restoring v1") // a user may write that too
			source = head
		case step == 1:
			autos++
			add(fmt.Sprint("auto-", autos), "before sleeping")
		case step == 2 && len(kept) > 0:
			target := kept[random.IntN(len(kept))]
			autos++
			add(fmt.Sprint("auto-", autos), "before restoring "+target)
			source, head = target, target
		case step == 3 && len(kept) > 0 && deleting:
			i := random.IntN(len(kept))
			l.deleted[kept[i]] = true
			kept = slices.Delete(kept, i, i+1)
		default:
			fork := fmt.Sprint(name, "-", at)
			addMachine(fork, name, "", 0, 0, n*100+at, at)
			l.parents[fork] = head
		}
	}
	l.parents["now"] = head
	addMachine(name, "", source, named, autos, n*100, 0)
	for _, id := range kept {
		l.sql.WriteString(rows[id])
	}
	return l
}

// ancestors has the nearest first, and ends with the beginning.
func (l *pastLife) ancestors(id string) (line []string) {
	for id != "" {
		if id = l.parents[id]; !l.deleted[id] {
			line = append(line, id)
		}
	}
	return line
}

func TestNothingFalseIsInferred(t *testing.T) {
	random, dump := rand.New(rand.NewPCG(1, 2)), "BEGIN;"
	lives := make([]*pastLife, 60)
	for n := range lives {
		lives[n] = livePastLife(random, n, n%3 > 0)
		dump += lives[n].sql.String()
	}
	ctx, s := t.Context(), open(t, format1(t, dump+"COMMIT;"))
	for n, l := range lives {
		m, err := s.Read.GetMachine(ctx, fmt.Sprint("m", n))
		checkpoints, checkpointsErr := s.Read.ListCheckpoints(ctx, m.ID)
		forks, forksErr := s.Read.ListForks(ctx, m.ID)
		must(t, err, checkpointsErr, forksErr)
		inferred := map[string]string{"now": m.Head}
		for _, c := range checkpoints {
			if inferred[c.ID] = c.Parent; c.Undoes != "" && !c.Automatic {
				t.Errorf("%s %s undoes %s", m.ID, c.ID, c.Undoes)
			}
		}
		for _, f := range forks {
			inferred[f.ID] = f.ForkPoint
		}
		if len(inferred) != len(l.parents)-len(l.deleted) {
			t.Errorf("%s has %v", m.ID, inferred)
		}
		for id, parent := range inferred {
			if line := l.ancestors(id); !slices.Contains(line, parent) || len(l.deleted) == 0 && parent != line[0] {
				t.Errorf("%s %s got the parent %q, and its ancestors are %q", m.ID, id, parent, line)
			}
		}
	}
}
