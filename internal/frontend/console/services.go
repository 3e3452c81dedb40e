package console

import (
	"context"
	"errors"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/mattn/go-shellwords"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
)

const (
	oneService = one + "/services/{service}"
	// maxCommandShown is far above a command that anyone reads, and far below what one may take.
	maxCommandShown = 2000
)

// startWatch is long enough to catch a program that fails at once.
var startWatch = client.ServiceWatch{Duration: time.Second}

var toneByStatus = map[client.ServiceStatus]string{
	client.ServiceRunning: "good", client.ServiceStarting: "info", client.ServiceStopping: "warn", client.ServiceFailed: "bad",
}

func (c *console) serviceRoutes() []route {
	return []route{
		{"GET " + one + "/services", inside("services", drawServices)},
		{"GET " + one + "/new-service", part(newServiceDialog)},
		{"POST " + one + "/services", createService},
		{"GET " + oneService, inside("services", drawService)},
		{"GET " + oneService + "/log", followLog},
		{"POST " + oneService + "/start", startService((*client.Machine).StartService, "Started")},
		{"POST " + oneService + "/restart", startService((*client.Machine).RestartService, "Restarted")},
		{"POST " + oneService + "/stop", stopService},
		{"POST " + oneService + "/delete", deleteService},
	}
}

func drawServices(r request, _ client.MachineInfo) (templ.Component, error) {
	services, err := r.machine().Services(r.Context())
	return servicesTab(r, services), err
}

func drawService(r request, m client.MachineInfo) (templ.Component, error) {
	s, err := r.machine().Service(r.Context(), r.PathValue("service"))
	return serviceTab(r, m, s), err
}

func createService(w http.ResponseWriter, r request) error {
	f, m := r.form(), r.machine()
	name := f.text("service")
	d := client.ServiceDefinition{
		Args: []string{"-c", f.text("command")}, Dir: f.text("dir"), Needs: f.words("needs"),
		HTTPPort: f.count("port", "The port"), Env: f.variables("env"),
	}
	if name == "" || f.text("command") == "" {
		f.fail("a service needs a name and a command")
	}
	if f.err != nil {
		return f.err
	}
	services, err := m.Services(r.Context())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(services, func(s client.Service) bool { return s.Name == name }) {
		return fault.New(fault.Conflict, "there is a service %s already; choose another name, or delete it first", name)
	}
	d.Cmd = "bash"
	if _, err := m.Files().Stat(r.Context(), "/bin/bash"); err != nil {
		d.Cmd = "sh"
	}
	notice, err := startOutcome(m.CreateService(r.Context(), name, d, startWatch), "Created", name)
	if err != nil {
		return err
	}
	return goTo(w, r.machinePath("services", name), notice)
}

// variables reads NAME=value pairs, which are quoted as in a shell. Its errors show no value.
func (f *form) variables(name string) map[string]string {
	parser, variables := shellwords.NewParser(), map[string]string{}
	parser.ParseEnv, parser.ParseBacktick = false, false
	pairs, err := parser.Parse(f.text(name))
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			err = errors.ErrUnsupported
		}
		variables[key] = value
	}
	if err != nil || parser.Position >= 0 { // it stops at a character such as &
		f.fail(`write variables as NAME=value between spaces, with quotes around a value such as "a b" or "a&b"`)
	}
	return variables
}

// startOutcome takes a program's failure for news, since the service is there and is tried again.
func startOutcome(err error, verb, name string) (notice string, _ error) {
	if errors.Is(err, client.ErrServiceFailed) {
		return verb + " " + name + ", but it has failed. Its log says why.", nil
	}
	return verb + " " + name + ".", err
}

func startService(start func(*client.Machine, context.Context, string, client.ServiceWatch) error, verb string) handler {
	return func(w http.ResponseWriter, r request) error {
		name := r.PathValue("service")
		notice, err := startOutcome(start(r.machine(), r.Context(), name, startWatch), verb, name)
		if err != nil {
			return err
		}
		return done(w, notice)
	}
}

func stopService(w http.ResponseWriter, r request) error {
	if err := r.machine().StopService(r.Context(), r.PathValue("service"), client.StopServiceOptions{}); err != nil {
		return err
	}
	return done(w, "Stopped "+r.PathValue("service")+".")
}

func deleteService(w http.ResponseWriter, r request) error {
	if err := r.machine().DeleteService(r.Context(), r.PathValue("service")); err != nil {
		return err
	}
	return goTo(w, r.machinePath("services"), "Deleted "+r.PathValue("service")+".")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// serviceCommand is what one would type into a shell.
func serviceCommand(d client.ServiceDefinition) string {
	words := append([]string{d.Cmd}, d.Args...)
	if shell := path.Base(d.Cmd); (shell == "bash" || shell == "sh") && len(d.Args) == 2 && d.Args[0] == "-c" {
		words = words[2:]
	} else if d.Cmd != "" {
		for i, word := range words {
			if !plainWord.MatchString(word) {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
	}
	return legible(shorten(strings.Join(words, " "), maxCommandShown))
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
