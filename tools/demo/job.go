package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/process"
)

// counter counts in a variable, shows the count in a file in memory, and adds any
// number that is put in another. It sleeps on an empty pipe, since starting a
// program five times a second would keep the machine awake.
const counter = `cd /dev/shm; mkfifo tick; while :; do read -t 0.2 <>tick; more=1; ` +
	`[[ -s add ]] && read more <add && : >add; echo $((n += more)) 1<>count; done`

// workload installs into node_modules and builds eight pages from that.
type workload struct{ install, build string }

var (
	astro = workload{"npm install", "npm run build"}
	// Emulation would take many minutes over the real build.
	small = workload{
		"mkdir node_modules && cp src/layouts/* node_modules",
		"for n in 1 2 3 4 5 6 7 8; do mkdir -p dist/$n && cat node_modules/* >dist/$n/index.html || exit; done",
	}
)

var copies = []string{"try-a", "try-b", "try-c"}

type job struct {
	shell
	workload
	upArgs []string

	// The client that stays attached through the fork and the crash.
	attached *exec.Cmd
	input    io.WriteCloser
	output   *bufio.Reader
}

func run(ctx context.Context, isolation string, out io.Writer) (err error) {
	parts, err := devserver.Prepare()
	if err != nil {
		return err
	}
	dir, err := parts.TempDir()
	if err != nil {
		return err
	}
	j := &job{shell: shell{ctx: ctx, parts: parts, data: datadir.Dir(dir), out: out}, workload: astro}
	defer func() { err = errors.Join(err, parts.Remove(j.data), devserver.CheckReleased(j.data)) }()
	address, err := freeAddress()
	if err := errors.Join(err, parts.Seed(j.data)); err != nil {
		return err
	}
	j.upArgs = []string{"up", "--listen", address, "--isolation", isolation, "--idle", "3s", "--hibernate-after", "2s"}
	if isolation == "vm" {
		j.workload, j.upArgs = small, append(j.upArgs, "--accel", "tcg")
	}

	times := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, step := range []struct {
		title string
		run   func()
	}{
		{"Bring roost up", func() { j.show(j.upArgs...) }},
		{"Create a machine, and install and build a site in it", j.buildSite},
		{"Checkpoint, break the tree, and restore", j.rewind},
		{"Count in memory, sleep, and wake", j.sleep},
		{"Fork into three", j.fork},
		{"Kill the server, and start it again", j.crash},
	} {
		j.say("\n== %d. %s", i+1, step.title)
		start := time.Now()
		if step.run(); j.err != nil {
			return fmt.Errorf("step %d: %w", i+1, j.err)
		}
		fmt.Fprintf(times, "%d. %s\t%5.1f s\n", i+1, step.title, time.Since(start).Seconds())
	}
	j.say("\n== Every step passed")
	return times.Flush()
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

func (j *job) inSite(line string) string {
	return j.show("exec", "web", "--dir", "site", "--shell", line)
}

func (j *job) buildPages() {
	j.inSite("rm -rf dist && " + j.build)
	pages := j.inSite(`find dist -name "*.html" | wc -l`)
	j.expect(pages == "8", "the build made %s pages, want 8", pages)
}

func (j *job) buildSite() {
	j.show("create", "web")
	j.show("cp", "-r", "examples/astro-site", "web:site")
	j.inSite(j.install)
	j.buildPages()
	j.showStatus(42, "exec", "web", "--shell", "exit 42")
}

func (j *job) rewind() {
	const digest = "find site -type f -exec cksum {} + | sort | cksum"
	before := j.ask("exec", "web", "--shell", digest)
	id := j.show("checkpoint", "create", "web", "--comment", "build passes")
	j.inSite("rm -r node_modules && echo oops >stray")
	j.show("restore", "web", id)
	j.expect(j.ask("exec", "web", "--shell", digest) == before, "the restored tree differs")
	j.inSite("test -d node_modules && ! test -e stray")
	j.buildPages()
}

func (j *job) count(name string) int {
	n, _ := strconv.Atoi(j.ask("exec", name, "--shell", "cat /dev/shm/count 2>/dev/null || true")) // 0 before it starts
	return n
}

// awaitCount waits until a machine's counter is past n, and returns it.
func (j *job) awaitCount(name string, n int) (now int) {
	j.await(fmt.Sprintf("the count in %s to pass %d", name, n), func() bool { now = j.count(name); return now > n })
	return now
}

func (j *job) sleep() {
	j.show("exec", "web", "--detach", "--shell", counter)
	before, id := j.awaitCount("web", 5), j.info("web").ID
	j.say("The count is %d. Now nobody uses the machine.", before)
	for _, state := range []client.State{client.Paused, client.Hibernated} {
		j.await("web to be "+string(state), func() bool { return j.info("web").State == state })
		j.say("web is %s.", state)
	}
	j.await("its processes to end", func() bool {
		pids, err := devserver.Processes(j.data, id)
		return err == nil && len(pids) == 0
	})
	j.say("It has no process on the host.")
	after, _ := strconv.Atoi(j.show("exec", "web", "--", "cat", "/dev/shm/count"))
	j.expect(after >= before, "the count went from %d to %d", before, after)
	j.say("It goes on: %d.", j.awaitCount("web", after))
}

func (j *job) attach() {
	j.attached = j.command("exec", "web", "--", "cat")
	input, inputErr := j.attached.StdinPipe()
	output, outputErr := j.attached.StdoutPipe()
	err := errors.Join(inputErr, outputErr, j.attached.Start())
	j.expect(err == nil, "attach a client: %v", err)
	j.input, j.output = input, bufio.NewReader(output)
}

func (j *job) echo(line string) {
	if j.err != nil {
		return
	}
	fmt.Fprintln(j.input, line)
	got, err := j.output.ReadString('\n')
	j.expect(got == line+"\n", "the attached client got %q: %v", got, err)
	j.say("A client attached to web: %s", line)
}

const countApart = 1_000_000

func (j *job) fork() {
	j.attach()
	j.echo("here before the fork")
	j.show(append([]string{"fork", "web"}, copies...)...)
	j.echo("still here after the fork")
	for i, name := range copies {
		j.show("exec", name, "--shell", fmt.Sprintf("echo %d >/dev/shm/add; hostname >owner", (i+1)*countApart))
	}
	j.checkDiverged()
}

func (j *job) checkDiverged() {
	for i, name := range append([]string{"web"}, copies...) {
		n := j.awaitCount(name, j.awaitCount(name, i*countApart))
		owner := j.ask("exec", name, "--shell", "cat owner 2>/dev/null || echo web")
		j.expect(n/countApart == i && owner == name, "%s counts %d and has the disk of %s", name, n, owner)
		j.say("%s counts %d, on a disk of its own.", name, n)
	}
}

func (j *job) crash() {
	j.show("hibernate", copies[0])
	server, err := process.Open(j.data.PIDFile())
	if j.expect(err == nil, "find the server: %v", err); j.err != nil {
		return
	}
	defer server.Close()
	j.say("$ kill -9 %d", server.PID())
	err = server.Kill(j.ctx)
	j.expect(err == nil, "kill the server: %v", err)
	j.show(j.upArgs...)
	j.show("list")
	j.expect(j.info(copies[0]).State == client.Hibernated, "%s is no longer hibernated", copies[0])
	j.echo("still here after the crash")
	j.checkDiverged()
	err = errors.Join(j.input.Close(), j.attached.Wait())
	j.expect(err == nil, "the attached client: %v", err)
}
