package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

const (
	defaultServiceWatch = 5 * time.Second
	defaultLogLines     = 100
	maxServicesListed   = 256
	// maxArgumentsShown bounds each list in a definition, in bytes.
	maxArgumentsShown = 2 << 10
)

func (h *Handler) addServiceTools() {
	add(h, about{"service_list", "List services", reads, "List a sprite's services and their states."}, call.listServices)
	add(h, about{"service_get", "Describe a service", reads, "Get a service's definition and state."}, call.getService)
	add(h, about{"service_create", "Create a service", destroys | repeatable | reachesOut,
		"Define a program that the sprite starts at boot and keeps running, or replace its definition, and start it. " +
			"With http_port, the sprite's URL leads to it."}, call.createService)
	add(h, about{"service_start", "Start a service", repeatable | reachesOut, "Start a service, after those that it needs."}, call.startService)
	add(h, about{"service_stop", "Stop a service", destroys | repeatable, "Stop a service. It stays stopped until service_start."}, call.stopService)
	add(h, about{"service_delete", "Delete a service", destroys | repeatable, "Stop a service and forget it. Its log stays."}, call.deleteService)
	add(h, about{"service_logs", "Read a service's log", reads, "Get the end of a service's output."}, call.serviceLogs)
}

type onService struct {
	onSprite
	ServiceName string `json:"service_name"`
}

type service struct {
	Name     string   `json:"name"`
	Status   string   `json:"status" jsonschema:"starting, running, stopping, stopped, or failed and to be tried again"`
	Error    string   `json:"error,omitempty"`
	Restarts int      `json:"restart_count"`
	Cmd      string   `json:"cmd"`
	Args     []string `json:"args,omitempty"`
	Dir      string   `json:"dir,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	HTTPPort int      `json:"http_port,omitempty"`
	Output   string   `json:"output,omitempty" jsonschema:"What it wrote during this call"`
}

func toService(s client.Service) service {
	short := func(text string) string { return shorten(text, maxCommandShown) }
	return service{
		Name: short(s.Name), Status: short(string(s.State.Status)), Error: short(s.State.Error), Restarts: s.State.Restarts,
		Cmd: short(s.Cmd), Args: shortenList(s.Args), Dir: short(s.Dir), Needs: shortenList(s.Needs), HTTPPort: s.HTTPPort,
	}
}

func shortenList(list []string) (short []string) {
	left := maxArgumentsShown
	for _, item := range list {
		if len(item) >= left {
			return append(short, shorten(item+"…", left))
		}
		short, left = append(short, item), left-len(item)-1
	}
	return short
}

func (s service) text() string {
	text := fmt.Sprintf("%s: %s", s.Name, s.Status)
	if s.Error != "" {
		text += " (" + s.Error + ")"
	}
	if s.Restarts > 0 {
		text += fmt.Sprintf(", restarted %d times", s.Restarts)
	}
	if s.HTTPPort != 0 {
		text += fmt.Sprintf(", http_port %d", s.HTTPPort)
	}
	if len(s.Needs) > 0 {
		text += ", needs " + strings.Join(s.Needs, " ")
	}
	if s.Dir != "" {
		text += ", in " + s.Dir
	}
	return paragraphs(oneLine(text)+fmt.Sprintf(", runs %q", append([]string{s.Cmd}, s.Args...)), section("output", s.Output))
}

type serviceList struct {
	Services []service `json:"services"`
	More     int       `json:"more,omitempty" jsonschema:"How many are left out"`
}

func (l serviceList) text() string {
	return paragraphs(lines(l.Services, "No services."), leftOut(l.More, "more services"))
}

func (c call) listServices(ctx context.Context, in onSprite) (serviceList, error) {
	all, err := c.machine(in).Services(ctx)
	n := min(len(all), maxServicesListed)
	return serviceList{jsonapi.Convert(all[:n], toService), len(all) - n}, err
}

func (c call) getService(ctx context.Context, in onService) (service, error) {
	s, err := c.machine(in.onSprite).Service(ctx, in.ServiceName)
	return toService(s), err
}

// serviceOutput collects what a service writes.
type serviceOutput struct{ clip }

func (o *serviceOutput) take(e client.ServiceEvent) {
	if e.Type == "stdout" || e.Type == "stderr" {
		_, _ = o.Write([]byte(e.Data)) // cannot fail
	}
}

func (o *serviceOutput) of(name string) string {
	return o.text(func(_, length int64) string {
		return fmt.Sprintf("%d bytes are left out here. The log is the file %q", length, wire.ServiceLog(name))
	})
}

// changeService returns the service as change leaves it, with what it wrote meanwhile.
func (c call) changeService(ctx context.Context, in onService, change func(*client.Machine, func(client.ServiceEvent)) error) (service, error) {
	var output serviceOutput
	err := change(c.machine(in.onSprite), output.take)
	if errors.Is(err, client.ErrServiceFailed) {
		const next = "It is still defined, and is tried again. Mend it with service_create, or call service_delete."
		return service{}, withSequel{err, paragraphs(next, section("output", output.of(in.ServiceName)))}
	}
	if err != nil {
		return service{}, err
	}
	s, err := c.getService(ctx, in)
	s.Output = output.of(in.ServiceName)
	return s, err
}

type createServiceArguments struct {
	onService
	Cmd      string   `json:"cmd" jsonschema:"The program alone, unlike cmd of exec. It must stay in the foreground"`
	Args     []string `json:"args,omitempty" jsonschema:"For a shell line, give the cmd sh, and here -c and the line"`
	Needs    []string `json:"needs,omitempty" jsonschema:"Services to start first"`
	HTTPPort int      `json:"http_port,omitempty" jsonschema:"The port that the sprite's URL leads to. Only one service can have one"`
	Dir      string   `json:"dir,omitempty" jsonschema:"Working directory"`
	Env      []string `json:"env,omitempty" jsonschema:"Variables to add, as KEY=VALUE"`
	Duration span     `json:"duration,omitempty" jsonschema:"How long to watch it for a failure. Default 5s"`
}

func (createServiceArguments) adapt(arguments object) { adaptEnv(arguments) }

func (c call) createService(ctx context.Context, in createServiceArguments) (service, error) {
	env, envErr := parseEnv(in.Env)
	watch, err := in.Duration.parse("duration", defaultServiceWatch, maxWait)
	if err := errors.Join(envErr, err); err != nil {
		return service{}, err
	}
	definition := client.ServiceDefinition{Cmd: in.Cmd, Args: in.Args, Env: env, Dir: in.Dir, Needs: in.Needs, HTTPPort: in.HTTPPort}
	return c.changeService(ctx, in.onService, func(m *client.Machine, onEvent func(client.ServiceEvent)) error {
		return m.CreateService(ctx, in.ServiceName, definition, client.ServiceWatch{Duration: watch, OnEvent: onEvent})
	})
}

type startServiceArguments struct {
	onService
	Duration span `json:"duration,omitempty" jsonschema:"How long to watch it for a failure. Default 5s"`
}

func (c call) startService(ctx context.Context, in startServiceArguments) (service, error) {
	watch, err := in.Duration.parse("duration", defaultServiceWatch, maxWait)
	if err != nil {
		return service{}, err
	}
	return c.changeService(ctx, in.onService, func(m *client.Machine, onEvent func(client.ServiceEvent)) error {
		return m.StartService(ctx, in.ServiceName, client.ServiceWatch{Duration: watch, OnEvent: onEvent})
	})
}

type stopServiceArguments struct {
	onService
	Timeout span `json:"timeout,omitempty" jsonschema:"Time from SIGTERM to SIGKILL. Default 10s"`
}

func (c call) stopService(ctx context.Context, in stopServiceArguments) (service, error) {
	grace, err := in.Timeout.parse("timeout", defaultStopTimeout, maxWait)
	if err != nil {
		return service{}, err
	}
	return c.changeService(ctx, in.onService, func(m *client.Machine, onEvent func(client.ServiceEvent)) error {
		// The client takes 0 for its default.
		return m.StopService(ctx, in.ServiceName, client.StopServiceOptions{Grace: cmp.Or(grace, time.Millisecond), OnEvent: onEvent})
	})
}

func (c call) deleteService(ctx context.Context, in onService) (done, error) {
	return done{"Deleted the service " + in.ServiceName + "."}, c.machine(in.onSprite).DeleteService(ctx, in.ServiceName)
}

type logsArguments struct {
	onService
	Lines    *int `json:"lines,omitempty" jsonschema:"How many of the last lines. Default 100"`
	Duration span `json:"duration,omitempty" jsonschema:"How long to wait for new lines too. Default 0s"`
}

type serviceLog struct {
	Output string `json:"output"`
}

func (l serviceLog) text() string { return cmp.Or(l.Output, "No output.") }

func (c call) serviceLogs(ctx context.Context, in logsArguments) (serviceLog, error) {
	follow, err := in.Duration.parse("duration", 0, maxWait)
	if err != nil {
		return serviceLog{}, err
	}
	options := client.ServiceLogOptions{Lines: new(defaultLogLines), Duration: follow}
	if in.Lines != nil {
		options.Lines = new(min(*in.Lines, math.MaxInt32))
	}
	var output serviceOutput
	for e, err := range c.machine(in.onSprite).ServiceLogs(ctx, in.ServiceName, options) {
		if err != nil {
			return serviceLog{}, err
		}
		output.take(e)
	}
	return serviceLog{output.of(in.ServiceName)}, nil
}
