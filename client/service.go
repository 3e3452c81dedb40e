package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// ServiceDefinition says what a service runs.
type ServiceDefinition struct {
	// Cmd is the program alone. It must stay in the foreground.
	Cmd  string   `json:"cmd"`
	Args []string `json:"args"`
	// Env is added to the machine's environment.
	Env map[string]string `json:"env,omitempty"`
	// Dir is relative to the image's WORKDIR or else the home directory, which is
	// also the default.
	Dir string `json:"dir,omitempty"`
	// Needs names the services that start before this one.
	Needs []string `json:"needs"`
	// HTTPPort is where the machine's URL leads. Only one service may have one.
	HTTPPort int `json:"http_port,omitempty"`
}

// Service is a program that a machine starts at boot and keeps running.
type Service struct {
	Name string `json:"name"`
	ServiceDefinition
	State ServiceState `json:"state"`
}

// ServiceStatus is where a service is in its life.
type ServiceStatus string

// A failed service is started again by itself; a stopped one is not.
const (
	ServiceStopped  ServiceStatus = "stopped"
	ServiceStarting ServiceStatus = "starting"
	ServiceRunning  ServiceStatus = "running"
	ServiceStopping ServiceStatus = "stopping"
	ServiceFailed   ServiceStatus = "failed"
)

// ServiceState is how a service has fared since it was last started on request
// or at boot.
type ServiceState struct {
	Status  ServiceStatus `json:"status"`
	PID     int           `json:"pid,omitempty"`
	Started time.Time     `json:"started_at,omitzero"`
	// Error says why a failed service is not running.
	Error       string    `json:"error,omitempty"`
	Restarts    int       `json:"restart_count"`
	NextRestart time.Time `json:"next_restart_at,omitzero"`
}

// ServiceEvent is a piece of a service's output, or a change in its state.
type ServiceEvent struct {
	// Type is "stdout", "stderr", "started", "stopping" or "stopped"; "exit" if the
	// program ended unasked; or "error" if it could not be started.
	Type string `json:"type"`
	// Data is an error's text, or a line with its newline. A long line comes in pieces.
	Data string `json:"data,omitempty"`
	// ExitCode is set on "exit" and "stopped".
	ExitCode *int `json:"exit_code,omitempty"`
	// Timestamp counts milliseconds since 1970.
	Timestamp int64 `json:"timestamp"`
}

// ServiceWatch says how a call that starts a service follows it. With the zero
// value, the call returns as soon as the program has been started.
type ServiceWatch struct {
	// Duration is how long the program is watched for a failure.
	Duration time.Duration
	// OnEvent is given each event meanwhile.
	OnEvent func(ServiceEvent)
}

// ErrServiceFailed means that a service's program could not be started, or ended
// while it was watched. The service is still defined, and is tried again.
var ErrServiceFailed = errors.New("the service failed")

func (m *Machine) servicePath(name string) string { return m.path("/services/" + url.PathEscape(name)) }

// Services lists the machine's services by name. It wakes or boots the machine.
func (m *Machine) Services(ctx context.Context) ([]Service, error) {
	return fetch[[]Service](ctx, m.client, request{method: http.MethodGet, path: m.path("/services")})
}

// Service describes one service.
func (m *Machine) Service(ctx context.Context, name string) (Service, error) {
	return fetch[Service](ctx, m.client, request{method: http.MethodGet, path: m.servicePath(name)})
}

// CreateService defines a service, or defines it anew, and starts it as
// [Machine.StartService] does. One that runs is restarted if its definition changes.
func (m *Machine) CreateService(ctx context.Context, name string, d ServiceDefinition, watch ServiceWatch) error {
	for _, text := range slices.Concat([]string{d.Cmd, d.Dir}, d.Args, slices.Collect(maps.Keys(d.Env)), slices.Collect(maps.Values(d.Env))) {
		if !utf8.ValidString(text) { // JSON would change it in silence
			return fmt.Errorf("%w: a service's command, environment and directory must be UTF-8", ErrInvalid)
		}
	}
	return m.watchStart(ctx, request{method: http.MethodPut, path: m.servicePath(name), json: d}, watch)
}

// StartService starts a service, after those that it needs, unless it is running.
// If the program fails while it is watched, the error matches [ErrServiceFailed].
func (m *Machine) StartService(ctx context.Context, name string, watch ServiceWatch) error {
	return m.watchStart(ctx, request{method: http.MethodPost, path: m.servicePath(name) + "/start"}, watch)
}

// RestartService is [Machine.StartService], after a stop if the service is running.
func (m *Machine) RestartService(ctx context.Context, name string, watch ServiceWatch) error {
	return m.watchStart(ctx, request{method: http.MethodPost, path: m.servicePath(name) + "/restart"}, watch)
}

func (m *Machine) watchStart(ctx context.Context, r request, watch ServiceWatch) (failure error) {
	r.query = url.Values{"duration": {watch.Duration.String()}}
	for e, err := range m.serviceEvents(ctx, r) {
		if err != nil {
			return err
		}
		if watch.OnEvent != nil {
			watch.OnEvent(e)
		}
		switch {
		case e.Type == "error":
			failure = fmt.Errorf("%w: %s", ErrServiceFailed, e.Data)
		case e.Type == "exit" && e.ExitCode != nil:
			failure = fmt.Errorf("%w: it exited with status %d", ErrServiceFailed, *e.ExitCode)
		}
	}
	return failure
}

// StopServiceOptions says how [Machine.StopService] ends a service.
type StopServiceOptions struct {
	// Grace is the time between SIGTERM and SIGKILL. The default is 10 seconds.
	Grace time.Duration
	// OnEvent is given each event meanwhile.
	OnEvent func(ServiceEvent)
}

// StopService ends a service and its descendants, and waits for them. It stays
// stopped, across boots too. If it already was, the error matches [ErrConflict].
func (m *Machine) StopService(ctx context.Context, name string, options StopServiceOptions) error {
	query := url.Values{}
	if options.Grace != 0 {
		query.Set("timeout", options.Grace.String())
	}
	for e, err := range m.serviceEvents(ctx, request{method: http.MethodPost, path: m.servicePath(name) + "/stop", query: query}) {
		if err != nil {
			return err
		}
		if options.OnEvent != nil {
			options.OnEvent(e)
		}
	}
	return nil
}

// DeleteService stops a service and forgets it. Its log stays. If another service
// needs it, the error matches [ErrConflict].
func (m *Machine) DeleteService(ctx context.Context, name string) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.servicePath(name)})
}

// SignalService signals a service's own process, and none of its children.
func (m *Machine) SignalService(ctx context.Context, name, signal string) error {
	body := struct {
		Name   string `json:"name"`
		Signal string `json:"signal"`
	}{name, signal}
	return m.client.call(ctx, request{method: http.MethodPost, path: m.path("/services/signal"), json: body})
}

// ServiceLogOptions says what [Machine.ServiceLogs] yields.
type ServiceLogOptions struct {
	// Lines is how many of the log's last lines are wanted. Nil is all.
	Lines *int
	// Follow goes on with new events, and keeps the machine awake, until the
	// context ends or the service is deleted.
	Follow bool
	// Duration, without Follow, goes on with new events for that long.
	Duration time.Duration
}

// ServiceLogs yields a service's output, oldest first. An error is the last.
func (m *Machine) ServiceLogs(ctx context.Context, name string, options ServiceLogOptions) iter.Seq2[ServiceEvent, error] {
	query := url.Values{}
	if options.Lines != nil {
		query.Set("lines", strconv.Itoa(*options.Lines))
	}
	if options.Duration != 0 {
		query.Set("duration", options.Duration.String())
	}
	if options.Follow {
		query.Set("follow", "true")
	}
	return m.serviceEvents(ctx, request{method: http.MethodGet, path: m.servicePath(name) + "/logs", query: query})
}

// serviceEvents sends r and yields the events that answer it.
func (m *Machine) serviceEvents(ctx context.Context, r request) iter.Seq2[ServiceEvent, error] {
	return func(yield func(ServiceEvent, error) bool) {
		body, err := m.client.open(ctx, r)
		if err != nil {
			yield(ServiceEvent{}, err)
			return
		}
		defer body.Close()
		for lines := json.NewDecoder(body); ; {
			var line struct {
				ServiceEvent
				Code   string `json:"code"`
				Status int    `json:"status"`
			}
			switch err := nextLine(lines, &line); {
			case err != nil:
				yield(ServiceEvent{}, err)
			case line.Code != "":
				yield(ServiceEvent{}, &Error{StatusCode: line.Status, Code: line.Code, Message: line.Data})
			case line.Type == "complete":
				_, _ = io.Copy(io.Discard, body) // lets the connection be reused
			case yield(line.ServiceEvent, nil):
				continue
			}
			return
		}
	}
}
