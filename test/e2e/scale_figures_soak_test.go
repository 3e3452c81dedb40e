//go:build soak

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

// betweenTimings lets the server finish what one operation leaves for the background.
const betweenTimings = 500 * time.Millisecond

// timedRuns is how long each run of an operation took.
type timedRuns []time.Duration

func (r *timedRuns) time(f func()) {
	began := time.Now()
	f()
	*r = append(*r, time.Since(began))
}

func (r timedRuns) milliseconds(rank float64) float64 {
	return bench.Percentile(r, rank).Seconds() * 1000
}

func (r timedRuns) String() string {
	return fmt.Sprintf("%.2f / %.2f ms", r.milliseconds(0.5), r.milliseconds(0.95))
}

type requestTimings struct{ list, create, wake, resume timedRuns }

type scaleTimings struct {
	// The busy machines take processor time from a request, so each is timed without them too.
	besideWork, alone requestTimings
	startUp           timedRuns
}

// timeOperations leaves the busy machines paused.
func (c *crowd) timeOperations() *scaleTimings {
	c.t.Helper()
	timings := &scaleTimings{besideWork: c.timeRequests()}
	c.moveBusy(client.Paused)
	timings.alone = c.timeRequests()
	for range min(*scaleRuns, 5) {
		c.Kill()
		timings.startUp.time(func() {
			c.Restart()
			c.do(c.lists)
		})
	}
	return timings
}

func (c *crowd) timeRequests() (t requestTimings) {
	c.t.Helper()
	for range *scaleRuns {
		cold, warm := c.hibernated[c.visits%len(c.hibernated)], c.paused[c.visits%len(c.paused)]
		c.visits++
		// The host drops cached pages with their age, and a larger crowd is an older one.
		c.do(c.recalls(warm, warm), c.becomes(warm, client.Paused), c.recalls(cold, cold), c.becomes(cold, client.Hibernated))
		time.Sleep(betweenTimings)
		for range 10 {
			t.list.time(func() { c.do(c.lists) })
		}
		t.resume.time(func() { c.do(c.recalls(warm, warm)) })
		c.do(c.becomes(warm, client.Paused))
		t.create.time(func() { c.do(c.creates("timed"), c.prints("timed", "echo ready", "ready")) })
		c.do(c.Client.Machine("timed").Destroy)
		time.Sleep(betweenTimings)
		t.wake.time(func() { c.do(c.recalls(cold, cold)) })
		c.do(c.becomes(cold, client.Hibernated))
	}
	return t
}

// idleShare returns how much of a core the server's process uses while it gets no request.
func (c *crowd) idleShare() float64 {
	c.t.Helper()
	used := func() time.Duration {
		const scheduledTime = 2 // as in clock_getcpuclockid
		var t unix.Timespec
		must(c.t, unix.ClockGettime(int32(^c.PID()<<3|scheduledTime), &t))
		return time.Duration(t.Nano())
	}
	before := used()
	time.Sleep(*scaleIdle)
	return (used() - before).Seconds() / scaleIdle.Seconds()
}

// holding is how much of something the server has.
type holding struct {
	what, unit string
	amount     float64
	// slack is by how much it may end above where it began, or negative if it may grow.
	slack float64
}

func (c *crowd) holdings() []holding {
	c.t.Helper()
	const mib = 1 << 20
	c.Client.CloseIdleConnections()
	text, err := c.Client.Metrics(c.ctx())
	must(c.t, err)
	metric := func(name string) float64 {
		_, rest, _ := strings.Cut(text, "\n"+name+" ")
		line, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(line, 64)
		must(c.t, err)
		return value
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(c.t, err)
	// The collector aims at twice what its last run found alive.
	heap, resident := metric("go_memstats_next_gc_bytes")/2/mib, metric("process_resident_memory_bytes")/mib
	records, others := c.bytesBesidePool()
	busy := c.bytesOfTheBusy()
	return []holding{
		// The database opens its few connections as they are needed.
		{"Descriptors", "", metric("process_open_fds"), 8},
		{"Goroutines", "", metric("go_goroutines"), 8},
		{"Mounts", "", float64(strings.Count(string(mounts), c.Data.Run()+"/")), 0},
		{"Live heap", " MiB", heap, 3 + heap/10},
		{"Resident memory", " MiB", resident, 24 + resident/5},
		{"The busy machines' disks, whose journals fill", " MiB", busy / mib, -1},
		{"The rest of the pool", " MiB", (metric("roost_pool_size_bytes") - metric("roost_pool_free_bytes") - busy) / mib, 64},
		{"Other files", " MiB", others / mib, 1},
		{"Database and log, which keep the history", " MiB", records / mib, -1},
	}
}

// bytesOfTheBusy grows without any churn, since a disk's journal is a hole until it is written.
func (c *crowd) bytesOfTheBusy() (total float64) {
	c.t.Helper()
	usage, err := c.Client.Usage(c.ctx())
	must(c.t, err)
	for _, m := range usage.Machines {
		if slices.Contains(c.busy, m.Name) {
			total += float64(m.DiskBytes)
		}
	}
	return total
}

func (c *crowd) bytesBesidePool() (records, others float64) {
	c.t.Helper()
	must(c.t, filepath.WalkDir(string(c.Data), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == c.Data.PoolFile() {
			return err
		} else if path == c.Data.Pool() {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if strings.HasPrefix(entry.Name(), "roost.db") || strings.HasPrefix(path, c.Data.Log()) {
			records += float64(info.Size())
		} else {
			others += float64(info.Size())
		}
		return nil
	}))
	return records, others
}

// settledHoldings gives the server a moment to finish what it does in the background.
func (c *crowd) settledHoldings() []holding {
	c.t.Helper()
	time.Sleep(min(*scaleIdle, 10*time.Second))
	return c.holdings()
}

// awaitReturnTo waits long enough for Go's collector, which an idle server runs every two minutes.
func (c *crowd) awaitReturnTo(before []holding) []holding {
	c.t.Helper()
	deadline := time.Now().Add(3 * *scaleIdle)
	for after := c.settledHoldings(); ; after = c.holdings() {
		var grown []string
		for i, h := range before {
			if h.slack >= 0 && after[i].amount > h.amount+h.slack {
				grown = append(grown, fmt.Sprintf("%s: %.0f, and then %.0f%s", h.what, h.amount, after[i].amount, h.unit))
			}
		}
		if len(grown) == 0 {
			return after
		} else if time.Now().After(deadline) {
			c.t.Errorf("the churn has left more than it found:\n%s", strings.Join(grown, "\n"))
			return after
		}
		time.Sleep(time.Second)
	}
}

// scaleReport is tables for docs/performance.md, of as much as has been measured.
type scaleReport struct {
	few, all             crowdSize
	withFew, withAll     *scaleTimings
	idle, idleBesideWork float64
	rounds               int
	before, after        []holding
}

func (r scaleReport) String() string {
	var b strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	head := func(cells ...string) {
		b.WriteString("\n")
		row(cells...)
		row(slices.Repeat([]string{"---"}, len(cells))...)
	}
	met := map[bool]string{true: "yes", false: "no"}
	compare := func(what string, few, all timedRuns, target float64) {
		ratio := all.milliseconds(0.5) / few.milliseconds(0.5)
		row(fmt.Sprintf("%s (%d runs)", what, len(all)), few.String(), all.String(), fmt.Sprintf("%.2f×", ratio), fmt.Sprintf("%.3g×", target), met[ratio <= target])
	}
	requests := func(how string, few, all requestTimings) {
		compare("List a page"+how, few.list, all.list, 1.5)
		compare("Create"+how, few.create, all.create, 1.5)
		compare("Wake from hibernated"+how, few.wake, all.wake, 1.5)
		compare("Wake from paused"+how, few.resume, all.resume, 1.5)
	}
	if r.withAll != nil {
		title := func(s crowdSize) string {
			return fmt.Sprintf("%d hibernated, %d paused and %d busy, median / p95", s.hibernated, s.paused, s.busy)
		}
		head("Measure", title(r.few), title(r.all), "Ratio", "Target", "Met")
		requests("", r.withFew.besideWork, r.withAll.besideWork)
		requests(", with the busy ones paused", r.withFew.alone, r.withAll.alone)
		compare("Start-up after `kill -9`, to the first page", r.withFew.startUp, r.withAll.startUp, float64(r.all.total())/float64(r.few.total()))
	}
	if r.idleBesideWork > 0 {
		head(fmt.Sprintf("The server without requests, over %s", *scaleIdle), "Of a core", "Target", "Met")
		row("Beside the busy machines", fmt.Sprintf("%.2f%%", 100*r.idleBesideWork), "under 1%", met[r.idleBesideWork < 0.01])
		row("With those paused", fmt.Sprintf("%.2f%%", 100*r.idle), "under 1%", met[r.idle < 0.01])
	}
	if r.after != nil {
		head("The server's", "Before", fmt.Sprintf("After %s of churn, %d rounds", *scaleChurn, r.rounds))
		for i, h := range r.before {
			row(h.what, fmt.Sprintf("%.0f%s", h.amount, h.unit), fmt.Sprintf("%.0f%s", r.after[i].amount, h.unit))
		}
	}
	return b.String()
}
