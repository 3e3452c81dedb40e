package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	maxSessionsListed  = 100
	maxCommandShown    = 300
	defaultStopTimeout = 10 * time.Second
)

// sessionID is the API's id of a command, a hyphen, and a mark of when it started. The
// API's ids count from 1 again after a boot, and an old one must not be given another
// command's status. One without a mark stands for whichever has the number now.
type sessionID string

func newSessionID(number string, started time.Time) sessionID {
	const marks = 36 * 36 * 36 * 36 * 36 * 36
	return sessionID(number + "-" + strconv.FormatUint(uint64(started.UnixMicro())%marks, 36))
}

func (id sessionID) number() string {
	number, _, _ := strings.Cut(string(id), "-")
	return number
}

func (id sessionID) names(number string, started time.Time) bool {
	return string(id) == number || id == newSessionID(number, started)
}

func (id sessionID) unknown() error {
	return fmt.Errorf("the sprite has no command %.40q, so its status is unknown: a stop, restart or restore ends all commands, "+
		"and ended ones are forgotten as others follow; call exec_list", string(id))
}

func findSession(ctx context.Context, m *client.Machine, id sessionID) (client.Session, error) {
	all, err := m.Sessions(ctx)
	if err != nil {
		return client.Session{}, err
	}
	i := slices.IndexFunc(all, func(s client.Session) bool { return id.names(s.ID, s.Created) })
	if i < 0 {
		return client.Session{}, id.unknown()
	}
	return all[i], nil
}

// standing is whether a command has ended.
type standing struct {
	SessionID sessionID `json:"session_id"`
	Status    string    `json:"status" jsonschema:"running or exited"`
	ExitCode  *int      `json:"exit_code,omitempty" jsonschema:"Only once it has exited. 128+n after signal n"`
}

func newStanding(id sessionID, exitCode *int) standing {
	if exitCode == nil {
		return standing{id, "running", nil}
	}
	return standing{id, "exited", exitCode}
}

func (s standing) text() string {
	if s.ExitCode == nil {
		return "still running"
	}
	return fmt.Sprintf("exit code %d", *s.ExitCode)
}

type session struct {
	standing
	Command string    `json:"command"`
	Dir     string    `json:"dir"`
	Started time.Time `json:"started_at"`
}

func toSession(s client.Session) session {
	return session{
		standing: newStanding(newSessionID(s.ID, s.Created), s.ExitCode), Started: s.Created.Truncate(time.Second),
		Command: shorten(strings.Join(s.Args, " "), maxCommandShown), Dir: shorten(s.Dir, maxCommandShown),
	}
}

func (s session) text() string {
	return fmt.Sprintf("%s: %s, started %s: %s", s.SessionID, s.standing.text(), s.Started.Format(time.RFC3339), oneLine(s.Command))
}

type sessionList struct {
	Sessions []session `json:"sessions"`
	Older    int       `json:"older,omitempty" jsonschema:"How many older ones are left out"`
}

func (l sessionList) text() string {
	return paragraphs(lines(l.Sessions, "No commands."), leftOut(l.Older, "older commands"))
}

func leftOut(n int, what string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%d %s are left out.", n, what)
}

type listSessionsArguments struct {
	onSprite
	IncludeExited bool `json:"include_exited,omitempty" jsonschema:"Also list those that have lately ended"`
}

func (c call) execList(ctx context.Context, in listSessionsArguments) (sessionList, error) {
	all, err := c.machine(in.onSprite).Sessions(ctx)
	all = slices.DeleteFunc(all, func(s client.Session) bool { return s.ExitCode != nil && !in.IncludeExited })
	older := max(0, len(all)-maxSessionsListed)
	return sessionList{jsonapi.Convert(all[older:], toSession), older}, err
}

type killArguments struct {
	onSession
	Signal  string `json:"signal,omitempty" jsonschema:"Such as SIGINT. Default SIGTERM"`
	Timeout span   `json:"timeout,omitempty" jsonschema:"Time until SIGKILL. Default 10s; 0s only sends the signal"`
}

type killResult struct {
	standing
	Forced bool `json:"forced,omitempty" jsonschema:"It outlasted the timeout and got SIGKILL"`
}

func (r killResult) text() string {
	switch {
	case r.ExitCode == nil:
		return "The signal was sent. exec_output tells whether the command has ended."
	case r.Forced:
		return "The command outlasted the timeout and was killed: " + r.standing.text()
	}
	return "The command has ended: " + r.standing.text()
}

func (c call) execKill(ctx context.Context, in killArguments) (killResult, error) {
	grace, err := in.Timeout.parse("timeout", defaultStopTimeout, maxWait)
	if err != nil {
		return killResult{}, err
	}
	m := c.machine(in.onSprite)
	s, err := findSession(ctx, m, in.SessionID)
	var killed client.KillResult
	switch {
	case err != nil || s.ExitCode != nil:
	case grace == 0:
		err = m.Signal(ctx, s.ID, in.Signal)
	default:
		killed, err = m.Kill(ctx, s.ID, client.KillOptions{Signal: in.Signal, Grace: grace})
		s.ExitCode = &killed.ExitCode
	}
	if errors.Is(err, client.ErrGone) { // it has ended meanwhile, or its machine has
		s, err = findSession(ctx, m, newSessionID(s.ID, s.Created))
	}
	return killResult{toSession(s).standing, killed.Forced}, err
}
