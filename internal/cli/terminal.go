package cli

import (
	"os"

	"golang.org/x/term"
)

// terminalEnv tells a command what kind of terminal it is shown on.
func terminalEnv() []string {
	var env []string
	for _, key := range []string{"TERM", "COLORTERM"} {
		if value := os.Getenv(key); value != "" {
			env = append(env, key+"="+value)
		}
	}
	return env
}

// terminalSize returns zeros if none of the standard streams is a terminal.
func terminalSize() (rows, cols int) {
	for _, f := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && rows > 0 && cols > 0 {
			return rows, cols
		}
	}
	return 0, 0
}

// makeRaw has the terminal pass every key on, until restore is called.
func makeRaw() (restore func(), err error) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	restoreOutput := enableEscapes()
	return func() {
		restoreOutput()
		_ = term.Restore(fd, state) // fails only if the terminal is gone
	}, nil
}
