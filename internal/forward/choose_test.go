package forward

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/cluster"
)

func worker(name, region string, freeGiB int64, boundaries ...string) cluster.Node {
	report := cluster.Report{FreeMemory: freeGiB << 30, FreeDisk: 100 << 30, Boundaries: boundaries}
	return cluster.Node{Name: name, Region: region, Role: cluster.Worker, Serving: true, Report: report}
}

func TestEachConditionHasItsRefusal(t *testing.T) {
	draining, down, full := worker("draining", "asia", 64, "vm"), worker("down", "mars", 64, "vm"), worker("full", "eu", 64, "gvisor")
	draining.Draining, down.Serving, full.FreeDisk = true, false, 0
	nodes := []cluster.Node{
		{Name: "api", Role: cluster.API, Serving: true}, draining, down, full,
		worker("small", "eu", 4, "gvisor", "vm"), worker("large", "eu", 8, "gvisor"), worker("plain", "", 2, "gvisor"),
	}
	for need, want := range map[Need]string{
		{}:                                  "large",
		{Isolation: "auto"}:                 "large",
		{Isolation: "vm"}:                   "small",
		{Region: "eu", Except: "large"}:     "small",
		{SameRegion: true}:                  "plain",
		{Near: "small"}:                     "small",
		{Near: "draining"}:                  "large",
		{Node: "full"}:                      "full",
		{Region: "us"}:                      `each is in another region than "us" (asia, eu, mars, none)`,
		{Region: "mars"}:                    `no node in the region "mars" fits, since each is unreachable`,
		{Region: "asia", Isolation: "vm"}:   "with the isolation vm fits, since each is draining",
		{SameRegion: true, Isolation: "vm"}: `each lacks the isolation "vm"`,
		{SameRegion: true, Except: "plain"}: "each is the one to be left",
		{Node: "api"}:                       "the node api has the role api",
		{Node: "down"}:                      "the node down has been unreachable",
		{Node: "draining", Because: "so "}:  "so the node draining is draining",
		{Node: "other"}:                     `there is no node "other"`,
	} {
		left, err := fitting(nodes, need, func(n cluster.Node) bool { return n.Serving })
		if err == nil {
			if got := new(Router).best(left, need, time.Now()); got != want {
				t.Errorf("%+v: got %s, want %s", need, got, want)
			}
		} else if !strings.Contains(want, " ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %q, want %s", need, err, want)
		}
	}
}

func TestABurstSpreadsUntilTheReportsShowIt(t *testing.T) {
	rt, now := new(Router), time.Now()
	nodes, need := []cluster.Node{worker("a", "", 9), worker("b", "", 6)}, Need{MemoryBytes: 2 << 30}
	got := ""
	for range 6 {
		got += rt.best(nodes, need, now)
	}
	if got += " " + rt.best(nodes, need, now.Add(2*placedFor)); got != "aababa a" {
		t.Errorf("got %s", got)
	}
}

func TestAKeyKeepsItsNode(t *testing.T) {
	nodes, used := []cluster.Node{worker("a", "", 9), worker("b", "", 6), worker("c", "", 1)}, map[string]bool{}
	for i := range 50 {
		need := Need{Key: fmt.Sprint(i)}
		node := new(Router).best(nodes, need, time.Now())
		if used[node] = true; node != "c" && new(Router).best(nodes[:2], need, time.Now()) != node {
			t.Errorf("the key %d left %s when another node did", i, node)
		}
	}
	if len(used) != len(nodes) {
		t.Errorf("only %v were used", used)
	}
}

func TestASingleHostHasOnlyItsOwnRegion(t *testing.T) {
	for _, c := range []struct {
		own  string
		need Need
		fits bool
	}{
		{"", Need{}, true}, {"eu", Need{}, true}, {"eu", Need{Region: "eu"}, true},
		{"eu", Need{Region: "us"}, false}, {"", Need{Region: "eu"}, false}, {"", Need{Node: "n1"}, false},
	} {
		if _, err := New(Config{Region: c.own}).Choose(t.Context(), c.need); (err == nil) != c.fits {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
