package spriteenv

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
)

const servicesPath = "/v1/services/"

func serviceCommands() []command {
	return []command{
		{"services create", "NAME", "Define or replace a service, and start it", createService},
		{"services list", "", "List the services, with their state", fixed("GET", "/v1/services")},
		{"services get", "NAME", "Describe a service", named("GET", servicesPath, "")},
		{"services logs", "NAME", "Print a service's output", serviceLogs},
		{"services start", "NAME", "Start a service", startService("/start")},
		{"services stop", "NAME", "Stop a service, which then stays stopped", stopService},
		{"services restart", "NAME", "Stop a service and start it again", startService("/restart")},
		{"services signal", "NAME SIGNAL", "Send a service a signal, such as HUP", plain(signalService)},
		{"services delete", "NAME", "Stop a service and forget it", named("DELETE", servicesPath, "")},
	}
}

// watchFlags adds the flags that say for how long a service's start is followed,
// and returns what adds their choice to a path.
func watchFlags(flags *flag.FlagSet) func(path string) string {
	duration := flags.String("duration", "", "for how much `time` to print its output (default 5s)")
	noStream := flags.Bool("no-stream", false, "return once it has started")
	return func(path string) string {
		if *noStream {
			return withQuery(path, "duration", "0s")
		}
		return withQuery(path, "duration", *duration)
	}
}

// appendTo is a flag whose values, separated by commas, add up.
func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		if value != "" {
			*list = append(*list, strings.Split(value, ",")...)
		}
		return nil
	}
}

// addPairs is a flag of KEY=VALUE pairs. A piece that is no pair belongs to the
// value before it, as in HOSTS=a,b.
func addPairs(env map[string]string) func(string) error {
	return func(value string) error {
		last := ""
		for piece := range strings.SplitSeq(value, ",") {
			if key, text, isPair := strings.Cut(piece, "="); isPair && key != "" {
				last, env[key] = key, text
			} else if last != "" {
				env[last] += "," + piece
			} else if value != "" {
				return errors.New("it must be KEY=VALUE")
			}
		}
		return nil
	}
}

func createService(flags *flag.FlagSet) action {
	body := struct {
		Cmd      string            `json:"cmd"`
		Args     []string          `json:"args,omitempty"`
		Env      map[string]string `json:"env,omitempty"`
		Dir      string            `json:"dir,omitempty"`
		Needs    []string          `json:"needs,omitempty"`
		HTTPPort int               `json:"http_port,omitempty"`
	}{Env: map[string]string{}}
	flags.StringVar(&body.Cmd, "cmd", "", "the `program` alone, with no arguments and no shell (required)")
	flags.Func("args", "its arguments, as `a,b`", appendTo(&body.Args))
	flags.Func("arg", "one more `argument`, which may hold commas", func(arg string) error {
		body.Args = append(body.Args, arg)
		return nil
	})
	flags.Func("env", "variables to add, as `K=v,L=w`", addPairs(body.Env))
	flags.StringVar(&body.Dir, "dir", "", "its working `directory` (default the image's WORKDIR, or the home directory)")
	flags.Func("needs", "the services to start before it, as `a,b`", appendTo(&body.Needs))
	flags.IntVar(&body.HTTPPort, "http-port", 0, "the `port` to which the machine's URL leads")
	watched := watchFlags(flags)
	return func(e Env, name []string) error {
		if body.Cmd == "" {
			return usagef("--cmd is missing, as in: %s services create web --cmd python3 --args -m,http.server,8080 --http-port 8080", Name)
		}
		// The server would take a relative path to start where commands do.
		var err error
		switch {
		case body.Dir != "":
			body.Dir, err = fromHere(body.Dir)
		case strings.Contains(body.Cmd, "/") && !strings.Contains(body.Cmd, " "):
			body.Cmd, err = fromHere(body.Cmd)
		}
		if err != nil {
			return err
		}
		return e.call("PUT", watched(servicesPath+escape(name[0])), body)
	}
}

// fromHere makes a path absolute. It expands ~, which a shell leaves in --dir=~/app.
func fromHere(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	return filepath.Abs(path)
}

func startService(route string) func(*flag.FlagSet) action {
	return func(flags *flag.FlagSet) action {
		watched := watchFlags(flags)
		return func(e Env, name []string) error {
			return e.call("POST", watched(servicesPath+escape(name[0])+route), nil)
		}
	}
}

func stopService(flags *flag.FlagSet) action {
	timeout := flags.String("timeout", "", "how much `time` it has before it is killed (default 10s)")
	return func(e Env, name []string) error {
		return e.call("POST", withQuery(servicesPath+escape(name[0])+"/stop", "timeout", *timeout), nil)
	}
}

func serviceLogs(flags *flag.FlagSet) action {
	lines := flags.String("lines", "", "only this `number` of the latest lines")
	duration := flags.String("duration", "", "for how much `time` to go on printing new ones")
	return func(e Env, name []string) error {
		return e.call("GET", withQuery(servicesPath+escape(name[0])+"/logs", "lines", *lines, "duration", *duration), nil)
	}
}

func signalService(e Env, operands []string) error {
	return e.call("POST", servicesPath+"signal", struct {
		Name   string `json:"name"`
		Signal string `json:"signal"`
	}{operands[0], operands[1]})
}
