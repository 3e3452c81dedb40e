package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
)

const socketCurl = "curl -sS --unix-socket /.sprite/api.sock "

// socketAnswer has the fields of every object that the socket answers with.
type socketAnswer struct {
	Name   string `json:"sprite_name"`
	ID     string `json:"sprite_id"`
	URL    string `json:"sprite_url"`
	Role   string `json:"role"`
	Parent string `json:"parent"`
	Copies []struct {
		Name string `json:"name"`
	} `json:"copies"`
	Restored bool `json:"restored"`

	Error   string `json:"error"`
	Message string `json:"message"`
	Limit   int    `json:"limit"`
	Current int    `json:"current_count"`
}

// lastAnswer decodes the last line that a script prints.
func (b box) lastAnswer(script string) (a socketAnswer) {
	b.t.Helper()
	out := b.sh(script)
	if err := json.Unmarshal([]byte(out[strings.LastIndex(out, "\n")+1:]), &a); err != nil {
		b.t.Fatalf("%s: %s printed %q: %v", b.Name(), script, out, err)
	}
	return a
}

// socketCall is a request to the socket, and what it must get.
type socketCall struct {
	method, path, body string
	status             int
	holds              string
}

// wantFromSocket makes the calls with one curl, which is slow to start in emulation.
func (b box) wantFromSocket(calls ...socketCall) {
	b.t.Helper()
	var parts []string
	for _, c := range calls {
		part := fmt.Sprintf(`-sS --unix-socket /.sprite/api.sock --path-as-is -w '%%{http_code}\t' -X %s 'http://sprite%s'`, c.method, c.path)
		if c.body != "" {
			part += " -d '" + c.body + "'"
		}
		parts = append(parts, part)
	}
	answers := strings.Split(b.sh("curl "+strings.Join(parts, " --next ")), "\t")
	for i, c := range calls {
		if got := answers[i]; !strings.HasSuffix(got, strconv.Itoa(c.status)) || !strings.Contains(got, c.holds) {
			b.t.Errorf("%s: %s %s %s: got %q, want %d with %q", b.Name(), c.method, c.path, c.body, got, c.status, c.holds)
		}
	}
}

func (b box) taskNames() []string {
	b.t.Helper()
	tasks, err := b.Tasks(b.ctx())
	must(b.t, err)
	var names []string
	for _, task := range tasks {
		names = append(names, task.Name)
	}
	return names
}

func (b box) wantTasks(names ...string) {
	b.t.Helper()
	if got := b.taskNames(); !slices.Equal(got, names) {
		b.t.Fatalf("the tasks of %s are %q, want %q", b.Name(), got, names)
	}
}

// awaitLine is a script that prints a file once it has something in it.
func awaitLine(path string) string {
	return fmt.Sprintf("until test -s %s; do sleep 0.1; done; cat %[1]s", path)
}

func TestInside(t *testing.T) {
	on(t, "gvisor", testInside)
}

func testInside(t *testing.T, s *site) {
	s.createWith("m", client.MachineOptions{Allowance: client.Allowance{SelfForks: new(2), SelfCheckpoints: new(2)}})
	for _, step := range []struct {
		name string
		run  func(*testing.T, box)
	}{
		{"Files", insideFiles},
		{"Guards", insideGuards},
		{"Tasks", insideTasks},
		{"Checkpoints", insideCheckpoints},
		{"Forks", insideForks},
		{"Services", insideServices},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.run(t, s.within(t).box("m"))
		})
	}
	s.wantNoLeaks()
}

func insideFiles(t *testing.T, b box) {
	info := b.info()
	for _, script := range []string{"sprite-env info", "sudo -u nobody sprite-env info", "env -i /.sprite/bin/sprite-env curl -o /dev/stdout /info"} {
		if self := b.lastAnswer(script); self.Name != "m" || self.ID != info.ID || self.URL != info.URL {
			t.Errorf("%s: got %+v for %+v", script, self, info)
		}
	}
	server, err := b.Client.ServerInfo(b.ctx())
	must(t, err)
	b.want("cat /.sprite/version.txt; test -S /.sprite/api.sock && grep -c '^## Tasks' /.sprite/llm.txt", server.Version+"\n1")
}

func insideGuards(t *testing.T, b box) {
	const public = `{"url_settings":{"auth":"public"},"self_forks":99}`
	b.wantFromSocket(
		socketCall{"GET", "/v1/sprites", "", 404, "llm.txt"},
		socketCall{"POST", "/v1/sprites", `{"name":"other"}`, 404, ""},
		socketCall{"PUT", "/v1/sprites/m", public, 404, ""},
		socketCall{"GET", "/v1/sprites/m/tasks", "", 404, ""},
		socketCall{"GET", "/v1/tasks/../sprites/m", "", 404, ""},
		socketCall{"PUT", "/v1", public, 404, ""},
		socketCall{"PUT", "/v1/info", public, 405, "takes GET"},
		socketCall{"DELETE", "/v1/policy/privileges", "", 404, ""},
		socketCall{"POST", "/v1/exec?cmd=id", "", 404, ""},
		socketCall{"GET", "/info?name=other", "", 200, `"sprite_name":"m"`},
		socketCall{"POST", "/v1/fork", `{"names":[]}`, 400, "names"},
		socketCall{"POST", "/v1/fork", `{"names":["Not/Valid"]}`, 400, ""},
		socketCall{"POST", "/v1/checkpoint", `{"comment":`, 400, "JSON"},
	)
	if info := b.info(); info.URLSettings.Auth != client.URLPrivate || info.SelfForks != 2 || !slices.Equal(b.names(), []string{"m"}) {
		t.Errorf("the machines are now %q, and this one is %+v", b.names(), info)
	}
	b.want(`head -c 1100000 /dev/zero | `+socketCurl+`-o /dev/null -w '%{http_code} ' --data-binary @- http://sprite/v1/tasks \
		--next -sS --unix-socket /.sprite/api.sock -o /dev/null -w '%{http_code}' -H "X: $(printf %030000d 0)" http://sprite/info`, "413 431")
	// More than the host takes at once, with as many again that stay silent.
	b.want(`perl -MIO::Socket::UNIX -e '
		@all = map { IO::Socket::UNIX->new("/.sprite/api.sock") or die $! } 1..80;
		@asking = @all[40..79];
		print $_ "GET /info HTTP/1.0\r\n\r\n" for @asking;
		print scalar grep { readline($_) =~ / 200 / } @asking'`, "40")
}

func insideTasks(t *testing.T, b box) {
	b.wantFromSocket(
		socketCall{"GET", "/v1/tasks", "", 200, `{"tasks":[]}`},
		socketCall{"POST", "/v1/tasks", `{"name":"a","expire":3600}`, 201, `"expires_at"`},
		socketCall{"POST", "/v1/tasks", `{"name":"a","expire":"1m"}`, 409, "PUT"},
		socketCall{"PUT", "/v1/tasks/a", `{"expire":"1h"}`, 200, `"name":"a"`},
		socketCall{"PUT", "/v1/tasks", `{"name":"b c","expire":"300"}`, 200, `"name":"b c"`},
		socketCall{"GET", "/v1/tasks/b%20c", "", 200, `"started_at"`},
		socketCall{"DELETE", "/v1/tasks/b%20c", "", 204, ""},
		socketCall{"DELETE", "/v1/tasks/b%20c", "", 404, ""},
		socketCall{"GET", "/v1/tasks/b%20c", "", 404, ""},
		socketCall{"PUT", "/v1/tasks/x", `{"expire":3601}`, 400, "3600"},
		socketCall{"PUT", "/v1/tasks/x", `{"expire":1e30}`, 400, "3600"},
		socketCall{"PUT", "/v1/tasks/x", `{"expire":"-1s"}`, 400, "above 0"},
		socketCall{"PUT", "/v1/tasks/x", `{}`, 400, "expire"},
		socketCall{"POST", "/v1/tasks", `{"expire":60}`, 400, "name"},
	)
	b.wantTasks("a")

	full := b.lastAnswer(socketCurl + `-X PUT -d '{"expire":600}' 'http://sprite/v1/tasks/t[1-64]'`)
	if full.Error != "limit_exceeded" || full.Limit != 64 || full.Current != 64 {
		t.Errorf("the 65th task got %+v", full)
	}
	b.sh(socketCurl + `-f -X DELETE 'http://sprite/v1/tasks/t[1-63]'`)

	// Nothing from outside uses the machine, and the request is made while no server runs.
	b.detach("sleep 1; sprite-env tasks set b --expire 1h")
	b.Server.Kill()
	time.Sleep(2 * time.Second)
	b.Server.Restart()
	await(t, "a task from before the restart, and one from during it", func() bool { return slices.Equal(b.taskNames(), []string{"a", "b"}) })

	b.pause()
	b.hibernate()
	b.wantTasks("a", "b")
	b.sh("sprite-env tasks delete b")

	// The server has this request in hand when the fork comes, so the copy must not run it too.
	b.detach(`perl -MIO::Socket::UNIX -e '$| = 1; $s = IO::Socket::UNIX->new("/.sprite/api.sock") or die $!;
		print $s "POST /v1/tasks HTTP/1.1\r\nHost: sprite\r\nExpect: 100-continue\r\nContent-Length: 99\r\n\r\n";
		print while <$s>' >/dev/shm/overtaken`)
	b.want(awaitLine("/dev/shm/overtaken"), "HTTP/1.1 100 Continue")
	child := b.fork("outside")
	child.want(`until grep message /dev/shm/overtaken >/dev/null; do sleep 0.1; done; grep -o '410 Gone' /dev/shm/overtaken`, "410 Gone")
	child.wantTasks()
	child.sh("sprite-env tasks set own")
	child.wantTasks("own")
	b.wantTasks("a")
	must(t, child.Destroy(b.ctx()))
}

func insideCheckpoints(t *testing.T, b box) {
	owners := b.checkpoint(client.CheckpointOptions{})
	b.sh("sprite-env tasks set a")

	// The script goes on once after the checkpoint, and again after each restore.
	b.detach("echo before >note; sprite-env checkpoints create --memory --comment mine >/dev/shm/part; mv /dev/shm/part /dev/shm/saved")
	if first := b.lastAnswer(awaitLine("/dev/shm/saved")); first.Restored {
		t.Errorf("the checkpoint was answered with %+v", first)
	}
	if err := b.shell("echo after >note; sprite-env checkpoints restore v2; echo survived >note").Run(); status(err) != -1 {
		t.Errorf("the command that restored ended with %v", err)
	}
	if again := b.lastAnswer(awaitLine("/dev/shm/saved")); !again.Restored {
		t.Errorf("after the restore, the checkpoint was answered with %+v", again)
	}
	b.want("cat note", "before")
	b.wantTasks()

	b.wantFromSocket(
		socketCall{"GET", "/v1/checkpoints", "", 200, `"comment":"mine"`},
		socketCall{"POST", "/v1/checkpoint", "", 429, `"limit":2,"current_count":2`},
		socketCall{"POST", "/v1/checkpoints/v2/restore", "", 429, "sprite-env checkpoints delete"},
		socketCall{"POST", "/v1/checkpoints/v9/restore", "", 404, ""},
		socketCall{"DELETE", "/v1/checkpoints/" + owners, "", 403, "roost checkpoint delete"},
		socketCall{"GET", "/v1/checkpoints/" + owners, "", 200, ""},
		socketCall{"DELETE", "/v1/checkpoints/v2", "", 204, ""},
		socketCall{"POST", "/v1/checkpoint", "", 200, "Checkpoint v3 created"},
	)
	b.checkpoint(client.CheckpointOptions{}) // the owner has no such limit
}

func insideForks(t *testing.T, b box) {
	b.sh(socketCurl + `-d '{"names":["a"]}' http://sprite/v1/fork >/dev/shm/forked`)
	if got := b.lastAnswer("cat /dev/shm/forked"); got.Role != "source" || got.Name != "m" || len(got.Copies) != 1 || got.Copies[0].Name != "m-a" {
		t.Fatalf("the source was told %+v", got)
	}
	a := b.box("m-a")
	if got := a.lastAnswer(awaitLine("/dev/shm/forked")); got.Role != "copy" || got.Name != "m-a" || got.Parent != "m" || got.URL != a.info().URL {
		t.Fatalf("the copy was told %+v", got)
	}

	// One place is left in the family, and two of its members ask for it at once.
	var both errgroup.Group
	outputs := make([]string, 2)
	for i, member := range []box{b, a} {
		cmd := member.shell(`sprite-env fork b >/dev/shm/part 2>&1; echo $? >>/dev/shm/part; mv /dev/shm/part /dev/shm/raced; cat /dev/shm/raced`)
		both.Go(func() error {
			out, err := cmd.Output()
			outputs[i] = string(out)
			return err
		})
	}
	must(t, both.Wait())
	slices.Sort(outputs)
	if !strings.HasSuffix(outputs[0], "--self-forks 3\n1\n") || !strings.Contains(outputs[1], `"role":"source"`) || !strings.HasSuffix(outputs[1], "\n0\n") {
		t.Fatalf("the two forks printed %q", outputs)
	}
	third := b.box(slices.DeleteFunc(b.names(), func(name string) bool { return name == "m" || name == "m-a" })[0])
	if got := third.sh(awaitLine("/dev/shm/raced")); !strings.Contains(got, `"role":"copy"`) || !strings.Contains(got, `"`+third.Name()+`"`) || !strings.HasSuffix(got, "\n0") {
		t.Errorf("%s was told %q", third.Name(), got)
	}
	third.wantFromSocket(socketCall{"POST", "/v1/fork", `{"names":["c"]}`, 429, `"error":"concurrent_sprite_limit_exceeded"`})

	// There is room again, until the owner lowers the first machine's limit.
	must(t, third.Destroy(b.ctx()))
	_, err := b.SetAllowance(b.ctx(), client.Allowance{SelfForks: new(1)})
	must(t, err)
	a.wantFromSocket(socketCall{"POST", "/v1/fork", `{"names":["c"]}`, 429, `"limit":1,"current_count":1`})
	must(t, a.Destroy(b.ctx()))
}

func insideServices(t *testing.T, b box) {
	// It asks as soon as it starts, and again while the machine stops.
	const script = `trap "sprite-env services list; exit" TERM; sprite-env tasks set "$TASK" --expire 1h; sleep 1000 & wait`
	b.sh(`sprite-env services create holder --cmd sh --args -c --arg '` + script + `' --env TASK=booted --no-stream`)
	held := func() bool { return slices.Contains(b.taskNames(), "booted") }
	await(t, "the service's task", held)
	b.want(`sprite-env services get holder | grep -c '"status":"running"'`, "1")
	b.want(`sprite-env services create broken --cmd sh --args '-c,exit 3' >/dev/null 2>&1; echo $?; sprite-env services delete broken`, "1")

	b.detach("sprite-env services start holder --duration 10m >/dev/shm/following")
	b.sh(awaitLine("/dev/shm/following"))
	b.pause()
	time.Sleep(500 * time.Millisecond)
	if state := b.info().State; state != client.Paused {
		t.Errorf("a request from the paused machine left it %s", state)
	}

	const links = "stat -c '%n %y' /.sprite/api.sock /.sprite/llm.txt /.sprite/version.txt /.sprite/bin /.sprite/bin/sprite-env"
	before := b.sh(links)
	b.stop()
	b.wantTasks()
	time.Sleep(500 * time.Millisecond)
	if state := b.info().State; state != client.Stopped {
		t.Errorf("a request from the stopping machine left it %s", state)
	}
	b.do(b.Wake, client.Running)
	await(t, "the service's task after a boot", held)
	b.want(links, before)
}

func TestATaskHoldsAMachineAwakeUntilItExpires(t *testing.T) {
	on(t, "gvisor", testATaskHoldsAMachineAwakeUntilItExpires, "--idle", "500ms")
}

func testATaskHoldsAMachineAwakeUntilItExpires(t *testing.T, s *site) {
	b := s.create("m")
	// The connection that stays open must not hold it.
	b.sh(`perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("/.sprite/api.sock") or die $!; fork or sleep' >/dev/null 2>&1
			sprite-env tasks set work --expire 5s`)
	tasks, err := b.Tasks(b.ctx())
	if err != nil || len(tasks) != 1 || tasks[0].Expires.Sub(tasks[0].Started) != 5*time.Second {
		t.Fatalf("the tasks are %+v, %v", tasks, err)
	}
	b.awaitState(client.Paused)
	if paused := b.info().LastRunning; paused.Before(tasks[0].Expires) {
		t.Errorf("it paused at %v, with a task until %v", paused, tasks[0].Expires)
	}
	b.wantTasks()
}
