package interpreter

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// settings are what a kernel that started now would get. They never change.
type settings struct {
	// user runs the kernels, and owner the machine's commands.
	user, owner account.User
	env         map[string]string
	dir         string
	confinement wire.Confinement
	// identity grows with each copy of the machine.
	identity int
}

// machine works the settings out once after each prepare, which keeps that off a cell's path.
type machine struct {
	config Config

	mu          sync.Mutex
	confinement wire.Confinement
	identity    int
	current     *settings
}

func (m *machine) arrive(confinement wire.Confinement, newIdentity bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.confinement, m.current = confinement, nil
	if newIdentity {
		m.identity++
	}
}

func (m *machine) settings() (*settings, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current != nil {
		return m.current, nil
	}
	owner := m.config.Commands.User()
	s := &settings{user: owner, owner: owner, dir: m.config.Commands.Dir(owner), confinement: m.confinement, identity: m.identity}
	err := s.readEnv(m.config.Commands)
	// Under that policy, no command may name another user either.
	if name := s.env[wire.KernelUserVariable]; err == nil && name != "" && !m.confinement.NoNewPrivileges {
		if s.user, err = m.config.Lookup(name); err != nil {
			return nil, errno.New(unix.EINVAL, "%s names who runs the kernels: %v", wire.KernelUserVariable, err)
		}
		err = s.readEnv(m.config.Commands)
	}
	if err != nil {
		return nil, err
	}
	m.current = s
	return s, nil
}

func (s *settings) readEnv(commands Commands) error {
	pairs, err := commands.Environment(s.user)
	s.env = make(map[string]string, len(pairs))
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		s.env[name] = value
	}
	return err
}

// resolve makes a context's directory absolute.
func (s *settings) resolve(dir string) string {
	switch {
	case filepath.IsAbs(dir):
		return filepath.Clean(dir)
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		return filepath.Join(s.owner.Home, dir[1:])
	}
	return filepath.Join(s.dir, dir)
}

// has reports whether a program is on the PATH.
func (s *settings) has(program string) bool {
	for _, dir := range filepath.SplitList(s.env["PATH"]) {
		if info, err := os.Stat(filepath.Join(dir, program)); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return true
		}
	}
	return false
}

// allows reports whether new code may run in a kernel that was started under other. A process
// keeps its rights, so such code would escape a policy that has been set since.
func (s *settings) allows(other *settings) bool {
	bound := reflect.ValueOf(s.confinement).IsZero() || reflect.DeepEqual(s.confinement, other.confinement)
	return bound && s.user.UID == other.user.UID && s.user.GID == other.user.GID
}

// readAtStart begins the names of the variables that Python and the libraries of a warm kernel
// read only once.
var readAtStart = []string{
	"PATH", "HOME", "TMPDIR", "LANG", "LC_", "LD_", "PYTHON", "IPYTHON", "MPL", "MATPLOTLIB",
	"OMP_", "OPENBLAS_", "MKL_", "NPY_", "NUMPY_", "PANDAS_",
}

// sameStart reports whether a kernel started under one can be brought to the other.
func (s *settings) sameStart(other *settings) bool {
	for name := range changes(s.env, other.env) {
		for _, prefix := range readAtStart {
			if strings.HasPrefix(name, prefix) {
				return false
			}
		}
	}
	return reflect.DeepEqual(s.confinement, other.confinement)
}

// changes returns the variables that differ, with nil for those that are gone.
func changes(from, to map[string]string) map[string]*string {
	changed := map[string]*string{}
	for name := range from {
		if _, kept := to[name]; !kept {
			changed[name] = nil
		}
	}
	for name, value := range to {
		if old, had := from[name]; !had || old != value {
			changed[name] = &value
		}
	}
	return changed
}

func parseEnv(pairs []string) (map[string]string, error) {
	env := make(map[string]string, len(pairs))
	for i, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" || strings.ContainsRune(pair, 0) {
			which := fmt.Sprint("number ", i+1) // what has no name may be a secret
			if found {
				which = cmp.Or(fmt.Sprintf("%.80s", strings.ReplaceAll(name, "\x00", "")), which)
			}
			return nil, errno.New(unix.EINVAL, "the variable %s is not of the form KEY=VALUE, or holds a NUL byte", which)
		}
		env[name] = value
	}
	return env, nil
}
