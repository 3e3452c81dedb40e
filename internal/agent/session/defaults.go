package session

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// Defaults are what a machine sets for all of its commands.
type Defaults struct {
	// Each of SystemEnv, the image's and Env is laid over the one before.
	SystemEnv []string
	Image     wire.Image
	Env       []string
	// OneUser refuses other users than the machine's own, where sudo fails too.
	OneUser bool
}

// SetDefaults applies to later commands.
func (t *Table) SetDefaults(d Defaults) { t.defaults.Store(&d) }

// User returns who commands run as, unless they name another.
func (t *Table) User() account.User {
	spec := t.defaults.Load().Image.User
	if spec == "" {
		return t.config.User()
	}
	user, _ := t.config.Accounts.Lookup(spec) // a launch checks the user
	return user
}

// Dir returns the directory from which the user's relative paths start.
func (t *Table) Dir(user account.User) string { return t.defaults.Load().dir(user) }

func (t *Table) userFor(cmd wire.Command) (account.User, error) {
	own := t.User()
	if cmd.User == "" {
		return own, nil
	}
	user, err := t.config.Accounts.Lookup(cmd.User)
	if err == nil && t.defaults.Load().OneUser && (user.UID != own.UID || user.GID != own.GID && !slices.Contains(own.Groups, user.GID)) {
		err = errno.New(unix.EPERM, "the machine's privileges policy lets commands run only as %s; lift it to run one as %s", own.Name, cmd.User)
	}
	return user, err
}

func (d *Defaults) dir(user account.User) string {
	if d.Image.WorkDir == "" {
		return orRoot(user.Home)
	}
	return orRoot(filepath.Join("/", d.Image.WorkDir))
}

// resolve makes a command's directory absolute.
func (d *Defaults) resolve(dir string, user account.User) string {
	switch {
	case filepath.IsAbs(dir):
		return dir
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		return filepath.Join(orRoot(user.Home), dir[1:])
	}
	return filepath.Join(d.dir(user), dir)
}

func orRoot(dir string) string {
	if unix.Access(dir, unix.F_OK) != nil {
		return "/"
	}
	return cmp.Or(dir, "/")
}

// imageEnv leaves out the entries that no program could be given.
func (d *Defaults) imageEnv() []string {
	return slices.DeleteFunc(slices.Clone(d.Image.Env), func(pair string) bool {
		return strings.IndexByte(pair, '=') < 1 || strings.ContainsRune(pair, 0)
	})
}

func setsPath(pair string) bool { return strings.HasPrefix(pair, "PATH=") }
