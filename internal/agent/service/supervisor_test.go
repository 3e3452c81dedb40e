package service

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// noting returns a service that notes its start and its stop. It is busy for a
// while before the first, and waits before the second.
func noting(name string, work int, needs ...string) wire.ServiceDefinition {
	return sh(fmt.Sprintf(`trap 'sleep 0.%d; echo %s >>down; exit' TERM; i=0; while [ $i -lt %d ]; do i=$((i+1)); done; echo %[2]s >>up`,
		len(needs), name, work)+idle, needs...)
}

func TestBootGoesByNeedsAndShutdownAgainstThem(t *testing.T) {
	g := newGuest(t, Config{})
	// Neither the names nor the speeds would give this order.
	g.put("z", noting("z", 30000))
	g.put("m", noting("m", 10000, "z"))
	g.put("a", noting("a", 0, "m", "z"))
	want(t, g.awaitLines("up", 3), "z m a")
	g.reboot(func() {
		want(t, g.read("down"), "a\nm\nz\n")
		check(t, os.Remove(g.root+"/up"))
	})
	want(t, g.awaitLines("up", 3), "z m a")
}

func TestShutdownKillsWhatIgnoresItAndLeavesTimeForTheRest(t *testing.T) {
	g := newGuest(t, Config{})
	g.put("db", noting("db", 0))
	g.put("deaf", sh(`trap '' TERM; echo $$ >pid`+idle, "db"))
	pid := g.awaitLines("pid", 1)
	g.Shutdown()
	g.eventually("it is killed", func() bool { return !alive(pid) })
	want(t, g.read("down"), "db\n")
	wantError(t, second(g.Start("db", 0)), "EBUSY", "shutting down")
}

func TestAnyExitLeadsToARestartWithALongerWait(t *testing.T) {
	g := newGuest(t, Config{Backoff: 10 * time.Millisecond})
	events := g.drain(g.Put("quitter", sh(`echo run >>runs; [ $(wc -l <runs) -gt 3 ] || exit 0`+idle), forever))
	want(t, changes(events), "started exit")
	g.awaitLines("runs", 4)
	g.awaitStatus("quitter", wire.ServiceRunning)
	want(t, g.state("quitter").Restarts, 3)

	check(t, g.Signal("quitter", "sigkill"))
	g.awaitLines("runs", 5)
	notes := strings.Split(g.logs("quitter", -1), "\n")
	for i, wait := range []string{"10ms", "20ms", "40ms"} {
		want(t, notes[i], "roost: exited with status 0; starting again in "+wait)
	}
	want(t, strings.HasPrefix(notes[3], "roost: exited with status 137;"), true)
}

func TestAFailedServiceSaysWhyAndCanBeHurriedOrStopped(t *testing.T) {
	g := newGuest(t, Config{Backoff: forever})
	events := g.drain(g.Put("late", wire.ServiceDefinition{Cmd: "./late", HTTPPort: 80}, forever))
	want(t, changes(events), "error")
	state := g.state("late")
	want(t, state.Status, wire.ServiceFailed)
	want(t, state.Error, "./late: command not found")
	want(t, state.NextRestart.After(time.Now()), true)
	wantError(t, g.Signal("late", "HUP"), "EBUSY", "not running")

	g.Woke() // its time has not come
	want(t, changes(g.drain(g.Start("late", forever))), "error")
	want(t, g.state("late").Restarts, 1)

	g.mu.Lock()
	g.services["late"].state.NextRestart = time.Now().Add(-time.Second)
	g.mu.Unlock()
	g.Woke()
	g.eventually("a wake restarts it", func() bool { return g.state("late").Restarts == 2 })
	g.eventually("requests restart it", func() bool { return second(g.HTTP()) == nil && g.state("late").Restarts > 2 })

	g.drain(g.Stop("late", 0))
	want(t, g.state("late").Status, wire.ServiceStopped)

	g.put("joined", wire.ServiceDefinition{Cmd: "sleep 1"})
	want(t, g.state("joined").Error, "sleep 1: command not found (give the program and its arguments apart)")
}

func TestAStoppedServiceStaysStoppedUntilItIsAskedFor(t *testing.T) {
	g := newGuest(t, Config{})
	want(t, first(g.HTTP()), wire.HTTPService{})
	web := sh("true"+idle, "db")
	web.HTTPPort = 3000
	g.put("db", sh("true"+idle))
	g.put("web", web)
	events := g.drain(g.Stop("db", forever))
	want(t, changes(events), "stopping stopped")
	want(t, events[len(events)-1].ExitCode, 143)
	wantError(t, second(g.Stop("db", 0)), "EBUSY", "not running")

	g.reboot(func() {})
	g.awaitStatus("web", wire.ServiceRunning)
	want(t, g.state("db").Status, wire.ServiceStopped)

	g.drain(g.Stop("web", forever))
	want(t, first(g.HTTP()), wire.HTTPService{Name: "web", Port: 3000})
	for range 2 {
		g.awaitStatus("web", wire.ServiceRunning)
		want(t, g.state("db").Status, wire.ServiceRunning)
		g.reboot(func() {})
	}
}

func first[T any](v T, _ error) T { return v }

func TestDescendantsEndWithTheirService(t *testing.T) {
	g := newGuest(t, Config{Backoff: forever})
	const child = `sh -c 'trap "" TERM; echo $$ >%s; exec sleep 600' &`
	g.put("parent", sh(fmt.Sprintf(child, "child")+" wait"))
	pid := g.awaitLines("child", 1)
	patient, err := g.Stop("parent", forever)
	want(t, g.state("parent").Status, wire.ServiceStopping)
	want(t, alive(pid), true)
	g.drain(g.Stop("parent", 0))
	want(t, alive(pid), false)
	want(t, changes(g.drain(patient, err)), "stopping stopped")

	g.drain(g.Put("daemon", sh(fmt.Sprintf(child, "orphan")+" until [ -s orphan ]; do sleep 0.01; done"), forever))
	want(t, alive(g.awaitLines("orphan", 1)), false)
}

func TestOnlyAChangedDefinitionRestartsAService(t *testing.T) {
	g := newGuest(t, Config{})
	d := sh(`trap 'echo bye; exit' TERM; echo $V >>seen` + idle)
	d.Env = map[string]string{"V": "1"}
	g.put("app", d)
	g.awaitLines("seen", 1)
	pid := g.state("app").PID
	d.Needs = []string{}
	want(t, changes(g.put("app", d)), "started")
	want(t, changes(g.drain(g.Start("app", 0))), "started")
	want(t, g.state("app").PID, pid)

	d.Env = map[string]string{"V": "2"}
	events := g.put("app", d)
	want(t, changes(events), "stopping stopped started")
	want(t, strings.HasSuffix(printed(events), "bye\n"), true)
	want(t, g.awaitLines("seen", 2), "1 2")
	want(t, changes(g.drain(g.Restart("app", 0))), "stopping stopped started")
	want(t, g.awaitLines("seen", 3), "1 2 2")
}

func TestRacingRequestsNeverRunAServiceTwice(t *testing.T) {
	g := newGuest(t, Config{})
	d := sh(`exec 9>lock; flock -n 9; [ $? = 1 ] && touch twice; exec sleep 600`)
	requests := []func() (*Feed, error){
		func() (*Feed, error) { return g.Put("app", d, 0) },
		func() (*Feed, error) { return g.Restart("app", 10*time.Millisecond) },
		func() (*Feed, error) { return g.Start("app", 0) },
		func() (*Feed, error) { return g.Stop("app", forever) },
		func() (*Feed, error) { return nil, g.Delete("app") },
	}
	var group sync.WaitGroup
	for _, request := range requests {
		group.Go(func() {
			for range 20 {
				if feed, err := request(); feed != nil {
					g.drain(feed, err)
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	group.Wait()
	g.put("app", d)
	want(t, g.state("app").Status, wire.ServiceRunning)
	want(t, os.IsNotExist(second(os.Stat(g.root+"/twice"))), true)
}

func TestBadDefinitionsAreRefusedAndChangeNothing(t *testing.T) {
	g := newGuest(t, Config{})
	web := sh("exec sleep 600", "api")
	web.HTTPPort = 80
	g.put("db", sh("exec sleep 600"))
	g.put("api", sh("exec sleep 600", "db"))
	g.put("web", web)
	before := fmt.Sprint(g.List(), g.store.load())

	for _, c := range []struct {
		name       string
		definition wire.ServiceDefinition
		code, text string
	}{
		{"db", sh("true", "web"), "EINVAL", "cycle: db -> web -> api -> db"},
		{"new", sh("true", "new"), "EINVAL", "cycle: new -> new"},
		{"new", sh("true", "db", "cache"), "EINVAL", `needs "cache", which does not exist`},
		{"new", sh("true", "../db"), "EINVAL", "cannot name a service"},
		{"new", wire.ServiceDefinition{Cmd: "true", HTTPPort: 81}, "EBUSY", `"web" has 80`},
		{"web", wire.ServiceDefinition{Cmd: "true", HTTPPort: 65536}, "EINVAL", "from 1 to 65535"},
		{"new", wire.ServiceDefinition{Cmd: " "}, "EINVAL", "needs cmd"},
		{"new", wire.ServiceDefinition{Cmd: "true", Env: map[string]string{"A=B": ""}}, "EINVAL", "cannot name a variable"},
		{"new", sh("\x00"), "EINVAL", "NUL"},
		{"new", sh(strings.Repeat("<", maxDefinition/2)), "E2BIG", "128 KiB"},
	} {
		wantError(t, second(g.Put(c.name, c.definition, 0)), c.code, c.text)
	}
	for _, name := range []string{"", "..", "../x", "a/b", ".hidden", "-flag", "a b", "a\n", "é", strings.Repeat("n", 64)} {
		wantError(t, second(g.Put(name, sh("true"), 0)), "EINVAL", "cannot name a service")
		wantError(t, second(g.Logs(name, -1, 0)), wire.CodeNoService, "no service")
	}
	wantError(t, g.Delete("db"), "EBUSY", "needed by api")
	wantError(t, g.Signal("db", "NOPE"), "EINVAL", "unknown signal")
	want(t, fmt.Sprint(g.List(), g.store.load()), before)
}

// The files here are as the first version wrote them, and must always load.
func TestStoredDefinitionsLoadWhateverLiesBesideThem(t *testing.T) {
	g := newGuest(t, Config{})
	const sleeper = `{"cmd": "sleep", "args": ["600"], `
	for name, text := range map[string]string{
		"full.json": `{"cmd": "sh", "args": ["-c", "echo $A $PWD >../seen; exec sleep 600"], "env": {"A": "a"},
			"dir": "work", "needs": ["cut", "gone"], "http_port": 8000, "from_a_later_version": true}`,
		"off.json":     sleeper + `"needs": []}`,
		"off.stopped":  "",
		"ping.json":    sleeper + `"needs": ["pong"]}`,
		"pong.json":    "\ufeff" + sleeper + "\r\n" + `"needs": ["ping"]}`,
		"cut.json":     sleeper,
		"empty.json":   "",
		"no-cmd.json":  "{}",
		"dir.json/x":   "",
		".new-1234":    sleeper,
		"lone.stopped": "",
	} {
		g.write(definitionDir+"/"+name, text)
	}
	check(t, os.Mkdir(g.root+"/work", 0o755), unix.Mkfifo(g.root+definitionDir+"/fifo.json", 0o600))

	for _, name := range []string{"full", "ping", "pong"} {
		g.awaitStatus(name, wire.ServiceRunning)
	}
	want(t, g.awaitLines("seen", 1), "a "+g.root+"/work")
	want(t, first(g.HTTP()), wire.HTTPService{Name: "full", Port: 8000})
	want(t, g.state("off").Status, wire.ServiceStopped)
	damaged := slices.DeleteFunc(g.List(), func(s wire.Service) bool { return !strings.Contains(s.State.Error, s.Name+".json is damaged") })
	want(t, len(damaged), 5)
	want(t, len(g.List()), 9)

	wantError(t, second(g.Start("cut", 0)), "EBUSY", "create the service again")
	check(t, g.Delete("empty"), g.Delete("dir"))
	g.put("cut", sh("exec sleep 600"))
	g.put("lone", sh("exec sleep 600"))
	g.reboot(func() {})
	g.awaitStatus("cut", wire.ServiceRunning)
	g.awaitStatus("lone", wire.ServiceRunning)
	wantError(t, second(g.Get("empty")), wire.CodeNoService, `"empty"`)
}
