package machine

import (
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/internal/journal"
)

func TestAStartIsNotRefusedForMemoryThatCountsTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l loads
		var available atomic.Int64
		available.Store(7)
		short := func(need int64) bool { return available.Load() < need }
		asked := 0
		noRoom := func(int64) bool { asked++; return false }
		first, _ := l.claim(3, short, noRoom)
		available.Store(4) // it has loaded all of it, and is still starting
		time.AfterFunc(time.Second, first)
		if _, ok := l.claim(3, short, noRoom); !ok || asked > 0 {
			t.Fatalf("with room for it, the second start got %v and asked for room %d times", ok, asked)
		}
		if _, ok := l.claim(3, short, noRoom); ok || asked != 1 || l.bytes != 3 {
			t.Errorf("without room, the third start got %v, asked for room %d times and left %d claimed", ok, asked, l.bytes)
		}
	})
}

func TestExcessWritesAddUpAcrossRuns(t *testing.T) {
	var w excessWrites
	for _, step := range []struct {
		run           string
		written, want int64
	}{{"a", 500, 0}, {"a", 530, 30}, {"a", 0, 30}, {"b", 20, 50}, {"b", 25, 55}} {
		if got := w.add(step.run, step.written); got != step.want {
			t.Errorf("after %+v the total is %d", step, got)
		}
	}
	if w.restart("b", 90); w.add("b", 91) != 1 {
		t.Error("a pause did not grant the allowance anew")
	}
}

func TestEveryTypeOfEventCanBeSelected(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	declared := regexp.MustCompile(`\bevent[A-Z]\w+ += "(\w+)"|emit\((?:\S+ )?"(\w+\.\w+)"`)
	found := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range declared.FindAllStringSubmatch(string(source), -1) {
			kind := match[2]
			if found++; kind == "" {
				kind = "machine." + match[1]
			}
			if _, err := journal.ParseTypes(kind); err != nil {
				t.Errorf("add %s to internal/journal/types.go and docs/audit.md", kind)
			}
		}
	}
	if found == 0 {
		t.Error("no type was found in the source")
	}
}
