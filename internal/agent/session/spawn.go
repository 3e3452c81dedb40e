package session

import (
	"errors"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

// Spawn starts a program as a command would start, but with no session. The files
// become its standard streams and stay the caller's. The caller must Wait for the
// process and then Release it.
func (t *Table) Spawn(cmd wire.Command, user account.User, files [3]int) (*proc.Process, error) {
	l, err := newLaunch(cmd, user, t.defaults.Load())
	if err != nil {
		return nil, err
	}
	process, err := l.start(t.config.Spawner, &stdio{child: files})
	if err == nil {
		return process, nil
	}
	text, _, err := l.explain(err)
	if err == nil {
		err = errors.New(text)
	}
	return nil, err
}

// Environment returns the variables that a command of the user would now start with.
func (t *Table) Environment(user account.User) ([]string, error) {
	l, err := newLaunch(wire.Command{Args: []string{"env"}}, user, t.defaults.Load())
	return l.Env, err
}
