package cron

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/agent/session"
	"github.com/roostvm/roost/internal/wire"
)

const annUID = 61001

// The reaper takes every child of the test's process, so no test may use os/exec.
var sessions = session.NewTable(session.Config{Spawner: proc.NewSpawner(proc.NewReaper(), nil)})

// guest is a directory tree with a scheduler, whose clock the test moves. Its jobs
// are real processes.
type guest struct {
	*Scheduler
	t     *testing.T
	root  string
	clock atomic.Int64
	ran   []string
}

func newGuest(t *testing.T) *guest {
	t.Parallel()
	g := &guest{t: t, root: t.TempDir()}
	g.write("/etc/passwd", fmt.Sprintf("root:x:0:0::/:/bin/bash\nann:x:%d:%[1]d::/usr:/bin/bash\n", annUID), 0o644)
	t.Cleanup(func() { g.finish() })
	return g
}

func (g *guest) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guest) write(name, text string, mode os.FileMode) {
	g.t.Helper()
	g.must(os.MkdirAll(filepath.Dir(g.root+name), 0o755))
	g.must(os.WriteFile(g.root+name, []byte(text), mode))
	g.must(os.Chmod(g.root+name, mode))
}

// set moves the clock to a time on 1 January 2030.
func (g *guest) set(clock string) { g.clock.Store(g.time(clock).Unix()) }

func (g *guest) time(clock string) time.Time { return at(g.t, "2030-01-01 "+clock) }

// boot starts afresh from the disk, for a host that has due on record.
func (g *guest) boot(clock string, due time.Time, env ...string) {
	g.finish()
	g.must(os.RemoveAll(g.root + "/run"))
	g.must(os.Mkdir(g.root+"/run", 0o755))
	g.Scheduler = New(Config{
		Root: g.root, Reader: func() account.User { return account.User{GID: annUID} },
		Spawn: func(cmd wire.Command, user account.User, files [3]int) (*proc.Process, error) {
			g.ran = append(g.ran, strings.TrimPrefix(cmd.Args[2], ": "))
			return sessions.Spawn(cmd, user, files)
		},
	})
	g.now = func() time.Time { return time.Unix(g.clock.Load(), 0) }
	g.set(clock)
	g.noteArrival(env, true)
	g.step(nil)
	g.step(&wire.CronQuery{Due: due})
}

// wantRuns moves the clock, and checks which commands have started since the last check.
func (g *guest) wantRuns(clock string, want ...string) {
	g.t.Helper()
	g.set(clock)
	g.step(nil)
	if !slices.Equal(g.ran, want) {
		g.t.Fatalf("at %s these ran: %q, want %q\n%s", clock, g.ran, want, g.logged())
	}
	g.ran = nil
}

func (g *guest) state() wire.CronState {
	state, err := g.State(g.t.Context(), wire.CronQuery{})
	g.must(err)
	return state
}

func (g *guest) wantNext(clock string) {
	g.t.Helper()
	if got := g.state().Next; !got.Equal(g.time(clock)) {
		g.t.Fatalf("the next run is at %s, want %s", got, clock)
	}
}

// finish waits for the jobs, and returns the log.
func (g *guest) finish() string {
	if g.Scheduler != nil && !proc.Poll(time.Minute, func() bool { return !g.status.superseded(time.Time{}) }) {
		g.t.Fatal("a job does not end")
	}
	return g.logged()
}

func (g *guest) logged() string {
	text, _ := os.ReadFile(g.root + logPath) // there may be none
	return string(text)
}

func (g *guest) wantLogged(parts ...string) {
	g.t.Helper()
	text := g.finish()
	for _, part := range parts {
		if n := strings.Count(text, part); n != 1 {
			g.t.Errorf("the log has %q %d times:\n%s", part, n, text)
		}
	}
}

func TestEntriesRunOnceAndOnTime(t *testing.T) {
	g := newGuest(t)
	g.boot("11:59:00", time.Time{})
	if state := g.state(); !state.Next.IsZero() || g.logged() != "" {
		t.Fatalf("without entries, the state is %+v and the log %q", state, g.logged())
	}
	g.write(systemFile, "* * * * * root : all\n1 12 * * * root : one\n", 0o644)
	g.wantRuns("11:59:30")
	g.wantNext("12:00:00")
	g.wantRuns("12:00:00", "all")
	g.write(systemFile, "# edited\n* * * * * root  : all\n1 12 * * * root : one\n", 0o644)
	g.wantRuns("12:00:01")
	g.wantRuns("12:01:00", "all", "one")
	g.wantRuns("11:58:00") // the clock is set back
	g.wantRuns("12:01:00")
	g.wantRuns("08:00:30") // and corrected
	g.wantRuns("08:01:00", "all")
	g.must(os.Remove(g.root + systemFile))
	g.wantRuns("08:02:00")
	g.write(systemFile, "* * * * * root : all\n", 0o644)
	g.wantRuns("08:03:00", "all")
	g.Stop()
	g.wantRuns("08:04:00")
}

func TestMissedRunsAreMadeUpOnce(t *testing.T) {
	g := newGuest(t)
	g.write(systemFile, "0 * * * * root : hourly\n0 23 * * * root : late\n", 0o644)
	g.boot("00:30:00", time.Time{})
	g.wantRuns("05:30:00") // woken
	g.noteArrival(nil, false)
	g.wantRuns("05:30:01", "hourly")
	g.wantLogged("for the run missed at 2030-01-01T01:00:00Z")

	g.write(systemDir+"/new", "0 7 * * * root : new\n", 0o644)
	g.wantRuns("08:30:00") // resumed, of which the host says nothing
	g.wantRuns("08:30:10", "hourly")

	g.boot("08:40:00", g.time("06:00:00")) // a crash, with the host's record behind
	g.wantRuns("08:40:01")
	g.boot("10:30:00", g.time("09:00:00"))
	g.wantRuns("10:30:01", "hourly")
	g.boot("14:30:00", time.Time{}) // stopped by its user
	g.wantRuns("14:30:01")

	g.wantRuns("18:30:00") // old memory, loaded into a copy
	g.noteArrival(nil, true)
	g.noteArrival(nil, false)
	g.wantRuns("18:30:01")
	g.wantRuns("18:30:20")
	g.wantNext("19:00:00")
}

func TestRebootEntriesRunAtABootOnly(t *testing.T) {
	g := newGuest(t)
	g.write(systemFile, "@reboot root : boot\n", 0o644)
	g.boot("00:00:00", time.Time{})
	g.wantRuns("00:00:01", "boot")
	g.noteArrival(nil, true)
	g.wantRuns("00:01:00")
	if next := g.state().Next; !next.IsZero() || claimReboot(g.root) {
		t.Errorf("the next run is at %s, or a daemon would run the entry again", next)
	}
}

func TestTheTimeZoneIsTheMachines(t *testing.T) {
	g := newGuest(t)
	zone := func(hours byte) string { // a TZif file with one offset
		return "TZif" + strings.Repeat("\x00", 35) + "\x01\x00\x00\x00\x02\x00\x00" + string([]byte{byte(int(hours) * 3600 >> 8), hours * 16}) + "\x00\x00Z\x00"
	}
	g.write(systemFile, "0 12 * * * root true\n", 0o644)
	g.boot("00:00:00", time.Time{})
	g.wantNext("12:00:00")
	g.write("/etc/localtime", zone(2), 0o644)
	g.wantNext("10:00:00")
	g.write("/usr/share/zoneinfo/East/Five", zone(5), 0o644)
	g.boot("00:00:00", time.Time{}, "TZ=East/Five")
	g.wantNext("07:00:00")
	g.boot("00:00:00", time.Time{}, "TZ=Nowhere")
	g.wantNext("12:00:00")
	g.wantLogged("Nowhere is not a time zone")
}

func TestWhichFilesCount(t *testing.T) {
	g := newGuest(t)
	for name, mode := range map[string]os.FileMode{"good": 0o644, "job.sh": 0o644, ".hidden": 0o644, "open": 0o664, "anns": 0o644, "../elsewhere": 0o644} {
		g.write(filepath.Join(systemDir, name), "* * * * * root : "+name+"\n", mode)
	}
	g.must(os.Chown(g.root+systemDir+"/anns", annUID, 0))
	g.must(os.Symlink("../elsewhere", g.root+systemDir+"/link"))
	g.must(syscall.Mkfifo(g.root+systemDir+"/fifo", 0o644))
	g.write(systemDir+"/nouser", "* * * * * echo hello\n", 0o644)
	g.write(systemDir+"/utf16", "\xff\xfe*\x00", 0o644)
	for name, mode := range map[string]os.FileMode{"ann": 0o600, "root": 0o644, "bob": 0o600, "tmp.x": 0o600} {
		g.write(spoolDir+"/"+name, "* * * * * : "+name+"\n", mode)
	}
	g.boot("00:00:30", time.Time{})
	g.wantRuns("00:01:00", "good", "../elsewhere", "ann")
	g.wantLogged("job.sh: ignored", "open: ignored", "anns: ignored", "fifo: ignored", `no user "echo"`, "not UTF-8", "root: ignored", "bob: ignored")

	g.must(os.Chmod(g.root+spoolDir+"/root", 0o600))
	g.must(os.Chown(g.root+spoolDir+"/root", annUID, 0))
	g.wantRuns("00:02:00", "good", "../elsewhere", "ann")
	g.write(systemFile, strings.Repeat("@yearly root true\n", maxEntries+1), 0o644)
	g.wantRuns("00:03:00")
	g.wantLogged(fmt.Sprintf("crontab:%d: ignored from here on", maxEntries+1))
}

func TestWhatAJobGets(t *testing.T) {
	g := newGuest(t)
	g.write("/etc/environment", "#C=no\nexport A=system\nB=\"system\"\n", 0o644)
	g.write(spoolDir+"/ann", `A=own
LOGNAME=other
* * * * * echo "$A $B $C $LOGNAME $SHELL $PWD $(id -u)"; cat; echo error >&2; exit 3%one%two
SHELL=/bin/bash
HOME=/var
* * * * * printf "$0 $PWD"
SHELL=/absent
* * * * * true
`, 0o600)
	g.boot("00:00:30", time.Time{})
	g.set("00:01:00")
	g.step(nil)
	g.wantLogged("ann:3: started as ann: echo", "ann:3: | own system  ann /bin/sh /usr 61001\n", "| one\n", "| two\n", "| error\n",
		"ann:3: ended with status 3", "ann:6: | /bin/bash /var\n", "ann:8: not started: /absent: command not found")
}

func TestARunningJobIsReportedAndTheLogBounded(t *testing.T) {
	g := newGuest(t)
	gate := g.root + "/gate"
	g.must(syscall.Mkfifo(gate, 0o600))
	g.write(systemFile, "1 0 * * * root cat "+gate+"; head -c 3000000 /dev/zero | tr '\\0' x; echo; echo last\n", 0o644)
	g.boot("00:00:30", time.Time{})
	g.set("00:01:00")
	running := g.state()
	if !running.Started.Equal(g.time("00:01:00")) || !running.Next.Equal(running.Started.AddDate(0, 0, 1)) {
		t.Errorf("the state is %+v", running)
	}
	g.must(os.WriteFile(gate, nil, 0))
	if ended, err := g.State(t.Context(), wire.CronQuery{After: running.Version}); err != nil || !ended.Started.IsZero() {
		t.Errorf("after the job, the state is %+v, %v", ended, err)
	}
	if !proc.Poll(time.Minute, func() bool { return strings.Contains(g.logged(), "| last\n") }) {
		t.Error("the end of the output is not in the log")
	}
	logs, _ := filepath.Glob(g.root + logPath + "*")
	for _, name := range logs {
		info, err := os.Stat(name)
		g.must(err)
		if len(logs) != 2 || info.Size() > maxLogBytes || statOf(info).Gid != annUID {
			t.Errorf("of %q, one has %d bytes and the group %d", logs, info.Size(), statOf(info).Gid)
		}
	}
}

func TestAChangeIsNoticedUnasked(t *testing.T) {
	g := newGuest(t)
	g.boot("00:00:30", time.Time{})
	g.must(os.MkdirAll(g.root+"/var/spool", 0o755))
	empty := g.state()
	g.Arrive(nil, false)
	defer g.Stop()
	proc.Poll(time.Minute, func() bool { return g.arrival.Load() == nil })
	g.write(spoolDir+"/ann", "@hourly true\n", 0o600)
	if !proc.Poll(30*time.Second, func() bool { state, _ := g.status.await(t.Context(), 0); return state.Version > empty.Version }) {
		t.Fatal("the new crontab was not read")
	}
	g.wantNext("01:00:00")
}
