//go:build soak

package e2e

import (
	"flag"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/roosttest"
)

var (
	scaleHibernated = flag.Int("scale-hibernated", 2000, "how many hibernated machines the scale test has")
	scalePaused     = flag.Int("scale-paused", 200, "how many paused machines the scale test has")
	scaleBusy       = flag.Int("scale-busy", 20, "how many busy machines the scale test has")
	scaleChurn      = flag.Duration("scale-churn", 30*time.Minute, "how long the scale test makes and destroys machines")
	scaleIdle       = flag.Duration("scale-idle", 2*time.Minute, "how long the scale test lets its server settle, and then watches it idle")
	scaleRuns       = flag.Int("scale-runs", 20, "how often the scale test times each operation")
)

// TestSoakScale asserts that a crowded server keeps every machine, and gives back what churn
// takes. It only logs its timings, which mean something when nothing else runs on the host.
func TestSoakScale(t *testing.T) {
	all := crowdSize{hibernated: *scaleHibernated, paused: *scalePaused, busy: *scaleBusy}
	if min(all.hibernated, all.paused) < churners || min(all.busy, *scaleRuns) < 1 || *scaleIdle <= 0 {
		t.Fatalf("the test needs at least %d hibernated and paused machines each, a busy one, one run and some idle time", churners)
	}
	// The idle watcher has its usual work, and never comes to act.
	c := newCrowd(newSite(t, roosttest.Options{Isolation: "gvisor", Args: []string{"--idle", "48h", "--hibernate-after", "48h"}}))
	report := scaleReport{few: all.tenth(), all: all}
	defer func() { t.Log("\n" + report.String()) }()

	c.growTo(report.few)
	report.withFew = c.timeOperations()
	c.setToWork()
	c.growTo(all)
	report.withAll = c.timeOperations()
	time.Sleep(*scaleIdle)
	report.idle = c.idleShare()
	c.setToWork()
	report.idleBesideWork = c.idleShare()

	c.fillJournals()
	c.churn(min(*scaleChurn/4, time.Minute)) // fills the server's caches and pools
	report.before = c.settledHoldings()
	report.rounds = c.churn(*scaleChurn)
	report.after = c.awaitReturnTo(report.before)
	c.checkAll()
	c.wantNoLeaks()
}
