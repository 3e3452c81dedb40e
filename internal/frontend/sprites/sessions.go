package sprites

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

const (
	defaultKillTimeout = 10 * time.Second
	maxKillTimeout     = time.Hour
)

type session struct {
	ID             string    `json:"id"`
	Command        string    `json:"command"`
	Workdir        string    `json:"workdir"`
	Created        time.Time `json:"created"`
	BytesPerSecond float64   `json:"bytes_per_second"`
	IsActive       bool      `json:"is_active"`
	LastActivity   time.Time `json:"last_activity,omitzero"`
	TTY            bool      `json:"tty"`

	Argv     []string `json:"argv"`
	PID      int      `json:"pid"`
	Attached int      `json:"attached"`
	ExitCode *int     `json:"exit_code,omitempty"`
}

func toSession(s wire.SessionInfo) session {
	out := session{
		ID:             s.ID,
		Command:        strings.Join(s.Command, " "),
		Workdir:        s.Dir,
		Created:        guestTime(s.Created),
		BytesPerSecond: math.Round(float64(s.OutputBytes) / max(1, time.Since(s.Created).Seconds())),
		IsActive:       !s.Exited,
		LastActivity:   guestTime(s.LastActivity),
		TTY:            s.TTY,
		Argv:           orEmpty(s.Command),
		PID:            s.PID,
		Attached:       s.Attached,
	}
	if s.Exited {
		out.ExitCode = &s.ExitCode
	}
	return out
}

func (a *api) listSessions(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	includeExited := p.Flag("include_exited", false)
	if p.Err != nil {
		return p.Err
	}
	all, err := a.sessions(r)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(s wire.SessionInfo) bool { return s.Exited && !includeExited })
	jsonapi.Write(w, http.StatusOK, struct {
		Sessions []session `json:"sessions"`
	}{jsonapi.Convert(all, toSession)})
	return nil
}

func (a *api) sessions(r request) ([]wire.SessionInfo, error) {
	// The Go SDK sends HEAD only to read Sprite-Version, which is no reason to wake.
	if stopped, err := a.stopped(r); err != nil || stopped || r.Method == http.MethodHead {
		return nil, err
	}
	return askGuest(a, r, (*guest.Client).Sessions)
}

func (a *api) startDetached(w http.ResponseWriter, r request, command wire.Command) error {
	info, err := askGuest(a, r, func(g *guest.Client, ctx context.Context) (wire.SessionInfo, error) {
		return g.StartDetached(ctx, command)
	})
	if err != nil {
		return err
	}
	r.note("session", guestText(info.ID))
	jsonapi.Write(w, http.StatusCreated, toSession(info))
	return nil
}

// killBody is how the Python SDK sends what the others put in the query.
type killBody struct {
	Signal  string   `json:"signal"`
	Seconds *float64 `json:"timeout"`
}

func parseKill(p *jsonapi.Params, body killBody) (signal string, timeout time.Duration, err error) {
	timeout = defaultKillTimeout
	if body.Seconds != nil {
		// Bounded first, so that the conversion cannot overflow.
		timeout = time.Duration(min(max(*body.Seconds, -1), maxKillTimeout.Seconds()+1) * float64(time.Second))
	}
	if timeout = p.Duration("timeout", timeout); timeout < 0 || timeout > maxKillTimeout {
		p.Fail("timeout must be from 0 to %s", maxKillTimeout)
	}
	if signal = cmp.Or(p.Get("signal"), body.Signal, "SIGTERM"); len(signal) > maxSignalName {
		p.Fail("%.50q is not a signal; use a name such as TERM, or a number", signal)
	}
	return signal, timeout, p.Err
}

// killLine is a line of the stream that answers a kill.
type killLine struct {
	Type     string `json:"type"`
	Message  string `json:"message,omitempty"`
	Signal   string `json:"signal,omitempty"`
	PID      int    `json:"pid,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Forced   bool   `json:"forced,omitempty"`
}

func (a *api) killSession(w http.ResponseWriter, r request) error {
	var body killBody
	if err := readJSON(r, &body); err != nil {
		return err
	}
	signal, timeout, err := parseKill(jsonapi.ParseParams(r.URL.RawQuery), body)
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	lease, err := a.leaseFor(r, execQuery{session: id})
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithTimeout(r.Context(), timeout+answerLimit)
	defer cancel()

	sent := killLine{Type: "signal", Message: "sent " + signal, Signal: signal}
	if timeout == 0 { // how the Go SDK sends any signal
		if err := lease.Guest().Signal(ctx, id, signal); err != nil {
			return err
		}
		writeLines(w, sent, killLine{Type: "complete"})
		return nil
	}
	result, err := lease.Guest().Kill(ctx, id, signal, timeout)
	if err != nil {
		return err
	}
	sent.PID = result.PID
	writeLines(w, append([]killLine{sent}, killOutcome(result, timeout)...)...)
	return nil
}

func killOutcome(result wire.KillResult, timeout time.Duration) []killLine {
	complete := killLine{Type: "complete", ExitCode: &result.ExitCode, Forced: result.Forced}
	if !result.Forced {
		return []killLine{{Type: "exited", Message: "the command has ended"}, complete}
	}
	return []killLine{
		{Type: "timeout", Message: "still running after " + timeout.String()},
		{Type: "killed", Message: "sent SIGKILL"},
		complete,
	}
}
