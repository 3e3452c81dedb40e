package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// maxTyped is where the terminal begins to drop what is typed.
const maxTyped = 4096

// askHidden reads a line from the terminal without showing it. Ctrl-C comes as a key
// here, since the signal would leave the terminal without its echo.
func askHidden(cmd *cobra.Command, what string) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	typed, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, cmd.ErrOrStderr()}, "").ReadPassword(what + ": ")
	switch err = errors.Join(err, term.Restore(fd, before)); {
	case errors.Is(err, io.EOF):
		fmt.Fprintln(cmd.ErrOrStderr())
		return "", errors.New("nothing was entered, so nothing has changed")
	case len(typed) >= maxTyped:
		return "", errors.New("that is too long for a terminal; pipe it in")
	}
	return typed, err
}
