package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/client"
)

func TestConsoleTerminal(t *testing.T) { on(t, "gvisor", testConsoleTerminal) }

func testConsoleTerminal(t *testing.T, s *site) {
	u, b := s.consoleAs(s.Token), s.create("m")
	// Each leaves the machine running. A failure ends them all.
	for _, check := range []func(consoleUser, box){
		terminalRunsTheLoginShell, terminalHoldsBackAFlood, terminalResumes, terminalListsSessions,
		terminalTakesUpWhatWasLeft, terminalNeedsTheRight, terminalRousesOnlyWhenAsked,
	} {
		check(u, b)
	}
	p := u.terminal("m")
	must(t, b.Destroy(s.ctx()))
	p.parts("destroyed")
}

func (b box) session(id string) client.Session {
	b.t.Helper()
	all, err := b.Sessions(b.ctx())
	must(b.t, err)
	at := slices.IndexFunc(all, func(s client.Session) bool { return s.ID == id })
	if at < 0 {
		b.t.Fatalf("there is no session %s", id)
	}
	return all[at]
}

func terminalRunsTheLoginShell(u consoleUser, b box) {
	b.sh("sudo usermod -s /bin/dash sprite")
	p := u.terminal("m", "rows", "31", "cols", "97", "cmd", "id", "user", "root")
	p.enter(`echo "$0 $(id -un) $(stty size)"`)
	p.shows("-dash sprite 31 97")
	b.sh("sudo usermod -s /bin/bash sprite")
	p.write(websocket.MessageText, `{"type":"resize","rows":40,"cols":120}`)
	p.enter("stty size; exit 7")
	p.shows("40 120")
	m := p.next()
	for m.Type != "exit" {
		m = p.next()
	}
	if p.parts("exited"); m.ExitCode != 7 {
		u.t.Errorf("the shell ended with %+v", m)
	}
}

func terminalHoldsBackAFlood(u consoleUser, b box) {
	const window = 1 << 20
	p := u.terminal("m")
	p.enter("head -c 3000000 /dev/zero; touch poured; echo fin''ished")
	for p.output.Len() < window {
		p.next()
	}
	b.want("test -e poured || echo held", "held")
	if written := u.terminal("m", p.same()...); written.greeting.Written > 2*window {
		u.t.Errorf("the shell has written %d bytes, and none were acknowledged", written.greeting.Written)
	} else {
		written.leave()
	}
	for !strings.Contains(p.output.String()[p.output.Len()-4096:], "finished") {
		p.write(websocket.MessageText, fmt.Sprintf(`{"type":"ack","offset":%d}`, p.output.Len()))
		p.next()
	}
	if got := strings.Count(p.output.String(), "\x00"); got != 3000000 {
		u.t.Errorf("got %d bytes of the flood", got)
	}
	p.enter("exit")
	p.parts("exited")
}

func terminalResumes(u consoleUser, b box) {
	const line = "kept=$((6*7)); echo be''fore; until [ -e go ]; do sleep 0.05; done; echo mean''while"
	p := u.terminal("m", "attachment", "one")
	p.enter(line)
	p.shows("before")
	must(u.t, b.CreateService(b.ctx(), "app", client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", "echo up; sleep 1000"}}, client.ServiceWatch{}))
	log := u.socket("machines/m/services/app/log")
	log.shows("stdout: up")
	must(u.t, u.Stop())
	for _, page := range []*pageSocket{p, log} {
		for _, rest, err := page.conn.Read(page.life); err == nil; _, rest, err = page.conn.Read(page.life) {
			if strings.Contains(string(rest), "parting") {
				u.t.Errorf("the server's end made the page give up: %s", rest)
			}
		}
	}
	u.Restart()
	must(u.t, b.DeleteService(b.ctx(), "app"))
	b.sh("touch go")
	again := u.terminal("m", p.same("attachment", "one", "rouse", "")...)
	again.shows("meanwhile")
	if again.greeting.InputOffset != len(line)+1 || strings.Contains(again.output.String(), "before") {
		u.t.Errorf("the shell came back as %+v, with %q", again.greeting, &again.output)
	}
	must(u.t, again.conn.CloseNow())
	await(u.t, "the broken connection to let go", func() bool { return b.session(p.greeting.Session).Attached == 0 })

	reloaded := u.terminal("m", p.same("offset", "0")...)
	reloaded.shows("before")
	reloaded.enter("echo is-$kept; exit")
	reloaded.shows("is-42")
	reloaded.parts("exited")
	u.terminal("m", p.same("started", "2020-01-01T00:00:00Z")...).parts("rebooted")
}

func terminalListsSessions(u consoleUser, b box) {
	cmd := b.Command(b.ctx(), "sh", "-c", "echo other''s; sleep 1000", markup)
	cmd.TTY = true
	other, err := cmd.StartDetached()
	must(u.t, err)
	plain := b.session(b.detach("sleep 999"))
	if text := u.see("machines/m/terminal/sessions", markup).text; strings.Contains(text, "999") {
		u.t.Errorf("a command without a terminal is listed: %s", text)
	}
	named := func(s client.Session) []string {
		return []string{"session", s.ID, "started", s.Created.Format("2006-01-02T15:04:05.999999999Z07:00")}
	}
	u.terminal("m", named(plain)...).parts("refused")
	p := u.terminal("m", named(other)...)
	p.shows("others")
	u.refused(http.StatusGone, "ended", queried("machines/m/terminal/end", "session", other.ID, "started", "2020-01-01T00:00:00Z"))
	u.post(queried("machines/m/terminal/end", named(other)...))
	p.parts("exited")
}

func terminalTakesUpWhatWasLeft(u consoleUser, b box) {
	leave := func(line string) *pageSocket {
		p := u.terminal("m")
		p.enter(line)
		p.shows("ready")
		p.leave()
		await(u.t, "the shell to be left", func() bool { return b.session(p.greeting.Session).Attached == 0 })
		return p
	}
	name := func(p *pageSocket) string { return p.greeting.Session + " " + p.greeting.Started }
	// It has no child, and so looks like a shell at its prompt however many others follow it.
	looping := leave("echo rea''dy; until [ -e loop-end ]; do read -t 0.1; done; echo loo''ped")
	for range 5 {
		leave("echo rea''dy")
	}
	ended, held := u.terminal("m"), u.terminal("m")
	ended.enter("exit")
	ended.parts("exited")
	spares := strings.Join([]string{"nonsense", looping.greeting.Session + " 2020-01-01T00:00:00Z", name(ended), name(held), name(looping)}, ",")

	taken := u.terminal("m", "spares", spares)
	if name(taken) != name(looping) {
		u.t.Fatalf("got %+v, want the shell that was left, %s", taken.greeting, name(looping))
	}
	taken.shows("ready")
	b.sh("touch loop-end")
	taken.shows("looped")
	fresh := u.terminal("m", "spares", spares)
	if fresh.greeting.Session == "" || strings.Contains(spares, name(fresh)) {
		u.t.Errorf("with no shell free, got %+v", fresh.greeting)
	}
	for _, p := range []*pageSocket{held, taken, fresh} {
		p.leave()
	}
}

func terminalNeedsTheRight(u consoleUser, _ box) {
	viewer := u.consoleAs(u.issue(client.TokenOptions{Role: client.RoleViewer}).token.Secret)
	viewer.terminal("m").parts("refused")
	for _, tab := range []string{"terminal", "files", "services"} {
		if a := viewer.send(http.MethodGet, "machines/m/"+tab); a.status != http.StatusForbidden {
			u.t.Errorf("a viewer got %d for %s: %s", a.status, tab, a.text)
		}
	}
	member := u.consoleAs(u.issue(client.TokenOptions{}).token.Secret)
	p := member.terminal("m")
	member.post("/console/-/sign-out")
	p.parts("refused")
}

func terminalRousesOnlyWhenAsked(u consoleUser, b box) {
	stays := func(state client.State) {
		u.t.Helper()
		if got := b.info().State; got != state {
			u.t.Fatalf("the machine is %s, want %s", got, state)
		}
	}
	saved := b.checkpoint(client.CheckpointOptions{})
	p := u.terminal("m")
	b.pause()
	u.terminal("m", p.same("rouse", "")...).parts("asleep")
	u.see("machines/m/terminal")
	stays(client.Paused)
	p.enter("echo 1$((1+1))3")
	p.shows("123")

	b.restore(saved)
	p.parts("rebooted")
	p = u.terminal("m")
	b.restart()
	p.parts("rebooted")
	p = u.terminal("m")
	b.stop()
	p.parts("stopped")
	u.terminal("m", p.same("rouse", "")...).parts("stopped")
	u.terminal("m").parts("stopped")
	u.see("machines/m/files", "The machine is stopped")
	u.see("machines/m/services", "The machine is stopped")
	stays(client.Stopped)
	u.terminal("m", "rouse", "boot").shows("$")
}
