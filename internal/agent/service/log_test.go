package service

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

func numbers(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}

func (g *guest) awaitLog(name, end string) {
	g.t.Helper()
	g.eventually("the log ends with "+end, func() bool { return strings.HasSuffix(g.read(wire.ServiceLog(name)), end) })
}

func TestALogHasTimesAndStreamsAndOutlivesItsService(t *testing.T) {
	g := newGuest(t, Config{})
	g.write(wire.ServiceLog("app"), "cut by a cra")
	g.put("app", sh(`echo out >/dev/stdout; until grep -q out .sprite/logs/services/app.log; do sleep 0.01; done; printf '\nno newline' >&2`+idle))
	g.awaitLog("app", "no newline\n")
	const stamp = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z`
	form := regexp.MustCompile(`^cut by a cra\n` + stamp + ` \[stdout\] out\n` + stamp + ` \[stderr\] \n` + stamp + ` \[stderr\] no newline\n$`)
	if text := g.read(wire.ServiceLog("app")); !form.MatchString(text) {
		t.Errorf("the log is %q", text)
	}

	check(t, g.Delete("app"))
	events := g.drain(g.Logs("app", -1, forever))
	want(t, printed(events), "cut by a cra\nout\n\nno newline\n")
	want(t, events[1].Type, wire.ServiceEventStdout)
	want(t, events[3].Type, wire.ServiceEventStderr)
	want(t, events[3].Time.Format(timeLayout)+" [stderr] no newline\n", strings.SplitAfter(g.read(wire.ServiceLog("app")), "\n")[3])
}

func TestRotationBoundsALogAndKeepsItsEnd(t *testing.T) {
	const limit, last = 64 << 10, 50000
	g := newGuest(t, Config{LogSize: limit})
	g.put("app", sh(fmt.Sprint("seq ", last, idle)))
	g.awaitLog("app", fmt.Sprintln(last))
	older, newer := g.read(wire.ServiceLog("app")+olderSuffix), g.read(wire.ServiceLog("app"))
	if len(older) > limit || len(older) < limit-100 || len(newer) > limit {
		t.Errorf("the files have %d and %d bytes, with a limit of %d", len(older), len(newer), limit)
	}
	kept, latest := strings.Count(older+newer, "\n"), strings.Count(newer, "\n")
	want(t, g.logs("app", -1), numbers(last-kept+1, last))
	for _, n := range []int{0, 1, latest - 1, latest, latest + 1, kept - 1, kept, kept + 1} {
		want(t, g.logs("app", n), numbers(last-min(n, kept)+1, last))
	}
}

func TestFollowingJoinsTheLogWithoutAGapOrARepeat(t *testing.T) {
	g := newGuest(t, Config{})
	g.put("app", sh(`i=0; until [ -e enough ]; do i=$((i+1)); echo $i; [ $((i%20)) = 0 ] && sleep 0.01; done; echo $i >last`+idle))
	g.eventually("it prints", func() bool { return g.logs("app", 1) != "" })
	feed, err := g.Logs("app", -1, forever)
	then := g.logs("app", 1)
	g.eventually("it prints more", func() bool { return g.logs("app", 1) != then })
	g.write("enough", "")
	var last int
	check(t, second(fmt.Sscan(g.awaitLines("last", 1), &last)), g.Delete("app"))
	want(t, printed(g.drain(feed, err)), numbers(1, last))
}

func TestAnEndlessLineIsBrokenBetweenCharacters(t *testing.T) {
	g := newGuest(t, Config{Backoff: forever})
	text := strings.Repeat("€", 100000) + strings.Repeat("\x01", 100000)
	g.write("text", text)
	live := g.drain(g.Put("app", sh("cat text"), forever))
	stored := g.drain(g.Logs("app", -1, 0))
	for _, events := range [][]wire.ServiceEvent{live, stored[:len(stored)-1]} {
		want(t, strings.ReplaceAll(printed(events), "\n", ""), text)
		for _, e := range events {
			if len(e.Data) > maxLine+1 || !utf8.ValidString(e.Data) {
				t.Fatalf("a line has %d bytes, or half a character", len(e.Data))
			}
		}
	}
}

func TestAReaderThatStallsMissesLinesAndHoldsUpNothing(t *testing.T) {
	const last = 100000
	g := newGuest(t, Config{Backoff: forever})
	feed, err := g.Put("app", sh(fmt.Sprint("seq ", last)), forever)
	g.awaitStatus("app", wire.ServiceFailed)
	events := g.drain(feed, err)
	want(t, changes(events), "started exit")
	got := len(events) - 3
	want(t, printed(events), numbers(1, got)+fmt.Sprintf("roost: %d lines came too fast for this reader and were skipped\n", last-got))
	want(t, strings.HasPrefix(g.logs("app", -1), numbers(1, last)), true)
}

func TestAFullDiskCostsOnlyLogLines(t *testing.T) {
	g := newGuest(t, Config{})
	disk := g.root + "/.sprite"
	check(t, os.Mkdir(disk, 0o755), unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { check(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	d := sh(`trap 'seq 20000; echo >>flooded' USR1; trap 'echo again' USR2; echo >ready` + idle)
	g.put("app", d)
	g.awaitLines("ready", 1)
	pid := g.state("app").PID
	fill := func() {
		if os.WriteFile(disk+"/ballast", make([]byte, 1<<20), 0o644) == nil {
			t.Fatal("the disk did not fill")
		}
	}
	fill()

	feed, err := g.Logs("app", 0, forever)
	check(t, err, g.Signal("app", "USR1"))
	for seen := ""; seen != numbers(1, 20000); {
		events, err := feed.Next(t.Context())
		check(t, err)
		seen += printed(events)
	}
	feed.Close()
	wantError(t, second(g.Put("app", sh("true"), 0)), "ENOSPC", "no space left")
	want(t, g.state("app").PID, pid)

	check(t, os.Remove(disk+"/ballast"), g.Signal("app", "USR2"))
	g.awaitLog("app", "again\n")
	want(t, g.logs("app", -1), "roost: 20000 lines were lost: no space left on device\nagain\n")

	fill()
	g.drain(g.Stop("app", time.Minute))
	wantError(t, second(g.Put("app", sh("true"), 0)), "ENOSPC", "no space left")
	g.reboot(func() {})
	want(t, g.state("app").Status, wire.ServiceStopped)
	want(t, string(encode(first(g.Get("app")).Definition)), string(encode(d)))
}
