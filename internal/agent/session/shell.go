package session

import (
	"slices"
)

const noShell = "this machine has no shell, neither bash nor sh; name a program to run, or copy a shell into it"

// chooseShell turns a command for bash into one for the shell that there is.
func (l *launch) chooseShell(d *Defaults) {
	l.Args = slices.Clone(l.Args)
	login := len(l.Args) > 1 && l.Args[1] == "--login"
	// A login shell reads /etc/profile, which would replace the image's PATH.
	if login && slices.ContainsFunc(d.Image.Env, setsPath) {
		l.Args, login = slices.Delete(l.Args, 1, 2), false
	}
	if _, err := l.program(); err == nil {
		return
	}
	if login {
		l.Args[1] = "-l"
	}
	l.Path = "sh"
	if _, err := l.program(); err != nil {
		l.Path = "/bin/sh"
	}
	l.Args[0] = l.Path
}
