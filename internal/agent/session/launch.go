package session

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// launch is a command with its defaults filled in.
type launch struct {
	wire.Command
	user account.User
}

func newLaunch(cmd wire.Command, user account.User, d *Defaults) (launch, error) {
	if err := cmp.Or(validate(cmd), user.Check()); err != nil {
		return launch{}, err
	}
	if len(cmd.Args) == 0 {
		cmd.Args, cmd.Shell = []string{cmp.Or(cmd.Path, "bash")}, cmd.Path == ""
	}
	cmd.Path = cmp.Or(cmd.Path, cmd.Args[0])
	if cmd.TTY {
		cmd.Rows, cmd.Cols = cmp.Or(cmd.Rows, 24), cmp.Or(cmd.Cols, 80)
	}
	cmd.Dir = d.resolve(cmd.Dir, user)
	cmd.Env = mergeEnv(defaultEnv(user, cmd.TTY), d.SystemEnv, d.imageEnv(), d.Env, cmd.Env)
	l := launch{cmd, user}
	switch {
	case cmd.Login != nil:
		l.chooseForLogin(d)
	case cmd.OwnShell: // a login's shell, without the rest of a login
		l.Login = &wire.Login{}
		l.chooseForLogin(d)
		l.Login = nil
	case cmd.Shell:
		l.chooseShell(d)
	}
	return l, nil
}

func validate(cmd wire.Command) error {
	for _, s := range slices.Concat([]string{cmd.Path, cmd.Dir}, cmd.Args, cmd.Env) {
		if strings.ContainsRune(s, 0) {
			return errno.New(unix.EINVAL, "a command cannot hold a NUL byte; pass such data on stdin")
		}
	}
	for _, pair := range cmd.Env {
		if strings.IndexByte(pair, '=') < 1 {
			return errno.New(unix.EINVAL, "environment entry %q is not of the form KEY=VALUE", pair)
		}
	}
	if cmd.Timeout < 0 || cmd.MaxRunAfterDisconnect < 0 {
		return errno.New(unix.EINVAL, "a time limit cannot be negative; use zero for none")
	}
	return nil
}

func defaultEnv(user account.User, tty bool) []string {
	env := []string{
		"PATH=/.sprite/bin:" + filepath.Join(user.Home, ".local/bin") + ":" + systemPath,
		"HOME=" + user.Home,
		"USER=" + user.Name,
		"LOGNAME=" + user.Name,
		"SHELL=" + user.Shell,
		"LANG=en_US.UTF-8",
		"DEBIAN_FRONTEND=noninteractive",
	}
	if tty {
		env = append(env, "TERM=xterm-256color")
	}
	return env
}

// mergeEnv gives each key its last value.
func mergeEnv(layers ...[]string) []string {
	var env []string
	index := map[string]int{}
	for _, pair := range slices.Concat(layers...) {
		key, _, _ := strings.Cut(pair, "=")
		if i, ok := index[key]; ok {
			env[i] = pair
		} else {
			index[key], env = len(env), append(env, pair)
		}
	}
	return env
}

// program finds the file to execute. Like a shell, it prefers an executable
// file to an earlier one that is not.
func (l launch) program() (string, error) {
	if strings.Contains(l.Path, "/") {
		return l.Path, nil
	}
	i := slices.IndexFunc(l.Env, setsPath)
	missing := unix.ENOENT
	for _, dir := range filepath.SplitList(strings.TrimPrefix(l.Env[i], "PATH=")) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(l.Dir, dir)
		}
		path := filepath.Join(dir, l.Path)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			if info.Mode()&0o111 != 0 {
				return path, nil
			}
			missing = unix.EACCES
		}
	}
	return "", missing
}

func (l launch) start(spawner *proc.Spawner, streams *stdio) (*proc.Process, error) {
	path, err := l.program()
	if err != nil {
		return nil, err
	}
	return spawner.Start(path, l.Args, &syscall.ProcAttr{
		Dir:   l.Dir,
		Env:   l.Env,
		Files: []uintptr{uintptr(streams.child[0]), uintptr(streams.child[1]), uintptr(streams.child[2])},
		Sys: &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: l.user.UID, Gid: l.user.GID, Groups: l.user.Groups},
			Setctty:    l.TTY,
		},
	})
}

// explain turns a failed start into what a shell would print and return. A
// failure that is not the program's stays an error.
func (l launch) explain(failure error) (text string, code int, err error) {
	// The child reports only an errno, which may be from changing directory.
	if err := l.user.Do(l.checkDir); err != nil {
		e := errno.Wire(fmt.Errorf("working directory %s: %w", l.Dir, err))
		e.Path = abbreviate([]string{l.Dir})[0]
		return "", 0, e
	}
	switch {
	case errors.Is(failure, unix.EAGAIN):
		return "", 0, errno.New(unix.EAGAIN, "the machine is at its limit of processes; kill a command or restart the machine")
	case errors.Is(failure, unix.ENOMEM), errors.Is(failure, unix.EMFILE), errors.Is(failure, unix.ENFILE):
		return "", 0, fmt.Errorf("start the command: %w", failure)
	case l.Shell && errors.Is(failure, unix.ENOENT):
		return noShell, 127, nil
	case errors.Is(failure, unix.ENOENT), errors.Is(failure, unix.ENOTDIR):
		return l.Path + ": command not found", 127, nil
	default:
		return fmt.Sprintf("%s: cannot execute: %v", l.Path, failure), 126, nil
	}
}

func (l launch) checkDir() error {
	// Looking up "." takes the same permission as entering.
	var stat unix.Stat_t
	return unix.Stat(l.Dir+"/.", &stat)
}

// abbreviate cuts an argument vector down to a size that fits in a reply.
func abbreviate(args []string) []string {
	const perArg = 4
	left := 16 << 10
	var short []string
	for _, arg := range args {
		if len(arg) >= left {
			return append(short, arg[:max(left, 0)]+"...")
		}
		short, left = append(short, arg), left-len(arg)-perArg
	}
	return short
}
