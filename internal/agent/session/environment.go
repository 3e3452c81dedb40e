package session

import (
	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

// Environment returns the variables that a command of the user would now start with.
func (t *Table) Environment(user account.User) ([]string, error) {
	l, err := newLaunch(wire.Command{Args: []string{"env"}}, user, t.defaults.Load())
	return l.Env, err
}
