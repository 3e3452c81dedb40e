package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Session describes a command that runs in a machine, or ran there lately.
type Session struct {
	ID           string    `json:"id"`
	Args         []string  `json:"argv"`
	Dir          string    `json:"workdir"`
	PID          int       `json:"pid"`
	TTY          bool      `json:"tty"`
	Created      time.Time `json:"created"`
	LastActivity time.Time `json:"last_activity,omitzero"`
	// Attached counts the clients that follow the command.
	Attached int `json:"attached"`
	// ExitCode is nil while the command runs.
	ExitCode *int `json:"exit_code,omitempty"`
}

func (m *Machine) sessionPath(id string) string { return m.path("/exec/" + url.PathEscape(id)) }

// Sessions lists the machine's commands, with the ended ones that can still be
// attached to. It wakes a sleeping machine, but does not boot a stopped one.
func (m *Machine) Sessions(ctx context.Context) ([]Session, error) {
	type answer struct {
		Sessions []Session `json:"sessions"`
	}
	query := url.Values{"include_exited": {"true"}}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/exec"), query: query})
	return a.Sessions, err
}

// KillOptions says how [Machine.Kill] ends a command.
type KillOptions struct {
	// Signal is a name, with or without "SIG", or a number. The default is TERM.
	Signal string
	// Grace is the time between Signal and KILL. The default is 10 seconds.
	Grace time.Duration
}

// KillResult says how a command ended.
type KillResult struct {
	ExitCode int `json:"exit_code"`
	// Forced is set if the command outlasted the grace period.
	Forced bool `json:"forced"`
}

// Kill ends a command and all of its descendants, and waits for them. If the
// command had already ended, the error matches [ErrGone].
func (m *Machine) Kill(ctx context.Context, id string, options KillOptions) (KillResult, error) {
	query := url.Values{}
	if options.Signal != "" {
		query.Set("signal", options.Signal)
	}
	if options.Grace != 0 {
		query.Set("timeout", options.Grace.String())
	}
	return complete[KillResult](ctx, m.client, request{method: http.MethodPost, path: m.sessionPath(id) + "/kill", query: query})
}

// Signal sends a signal to a command's process group, and does not wait.
func (m *Machine) Signal(ctx context.Context, id, signal string) error {
	query := url.Values{"signal": {signal}, "timeout": {"0s"}}
	return m.client.call(ctx, request{method: http.MethodPost, path: m.sessionPath(id) + "/kill", query: query})
}
