package e2e

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/roostvm/roost/client"
)

func servicesAreManaged(u consoleUser, b box) {
	const tab = "machines/m/services"
	u.see(tab, "No services yet")
	u.see("machines/m/new-service", "Command")
	u.refused(http.StatusBadRequest, "a name and a command", tab, "service", "app")
	u.refused(http.StatusBadRequest, "cannot name a service", tab, "service", "a b", "command", "true")
	u.refused(http.StatusBadRequest, "The port", tab, "service", "app", "command", "true", "port", "http")
	u.refused(http.StatusBadRequest, "NAME=value", tab, "service", "app", "command", "true", "env", "URL=a?b&c")

	must(u.t, b.Files().WriteFile(b.ctx(), "said", []byte("\x1b[1;31m"+markup+"\x1b[0m\x1b]0;title\a\b\n"), 0))
	u.post(tab, "service", "app", "command", `echo "$A $B" >&2; tail -f said # `+markup, "port", "3000", "env", `A="se cret" B=$HOME`)
	u.refused(http.StatusConflict, "already", tab, "service", "app", "command", "true")
	u.see(tab, `app echo "$A $B" >&2; tail -f said # `+markup+" Running 3000 0")
	if text := u.see(tab+"/app", "Variables A, B").text; strings.Contains(text, "se cret") {
		u.t.Errorf("a variable's value is shown: %s", text)
	}

	log := u.socket(tab+"/app/log", "rouse", "wake")
	log.shows("stdout: " + markup + `\b` + "\n")
	log.shows("stderr: se cret $HOME\n")
	b.sh("echo later >>said")
	log.shows("stdout: later\n")
	u.post(tab + "/app/stop")
	u.see(tab, "Stopped")
	u.post(tab + "/app/start")
	u.see(tab, "Running")
	u.post(tab + "/app/delete")
	log.parts("deleted")

	if err := b.CreateService(b.ctx(), "bad", client.ServiceDefinition{Cmd: "/no/such", Args: []string{"a b"}}, client.ServiceWatch{}); err == nil {
		u.t.Fatal("a program that is not there has started")
	}
	if notice, _ := url.PathUnescape(u.post(tab + "/bad/restart").header.Get("Roost-Notice")); !strings.Contains(notice, "it has failed") {
		u.t.Errorf("the notice is %q", notice)
	}
	await(u.t, "the failure", func() bool { return strings.Contains(u.see(tab, "/no/such 'a b'").text, "Failed") })
	u.post(tab + "/bad/delete")
}
