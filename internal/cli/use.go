package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

func useCommand() *cobra.Command {
	var unset bool
	cmd := &cobra.Command{
		Use:   "use [NAME]",
		Short: "Select a machine for this directory",
		Long: `Select a machine for this directory and those below it, by writing its name to the
file .roost. The Sprites CLI's .sprite file is read too. With no NAME, print the selection.

Other commands then take it where NAME is left out, and cp takes it for :PATH.
A name on the command line always wins, and destroy always needs one.`,
		Example: `  roost use web
  roost exec -- npm test
  roost cp notes.txt :
  roost use --unset`,
		Args: func(cmd *cobra.Command, args []string) error {
			if unset || len(args) == 0 {
				return takes()(cmd, args)
			}
			return takes("NAME")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case unset:
				return unselect(cmd)
			case len(args) == 0:
				return showSelection(cmd)
			}
			return selectMachine(cmd, args[0])
		},
	}
	cmd.Flags().BoolVar(&unset, "unset", false, "remove this directory's selection")
	return withJSON(cmd)
}

func showSelection(cmd *cobra.Command) error {
	s, err := findSelection()
	if err != nil {
		return err
	}
	if s.Machine == "" {
		return errors.New("no machine is selected here; to select one: roost use NAME")
	}
	return show(cmd, s, func(w io.Writer) error {
		notef(cmd, "Selected by %s:", s.File)
		_, err := fmt.Fprintln(w, s.Machine)
		return err
	})
}

func selectMachine(cmd *cobra.Command, name string) error {
	c, err := connect(cmd)
	if err != nil {
		return err
	}
	info, err := c.Machine(name).Info(cmd.Context())
	if err != nil {
		return err
	}
	file, err := filepath.Abs(selectionFile)
	if err != nil {
		return err
	}
	if existing, err := os.Lstat(file); err == nil && existing.IsDir() {
		return fmt.Errorf("%s is a directory, so no machine can be selected here; go to another directory", file)
	} else if err == nil && !existing.Mode().IsRegular() {
		_ = os.Remove(file) // a link in someone's repository must not lead the write elsewhere
	}
	if err := localPlace(file).write(cmd.Context(), strings.NewReader(info.Name+"\n"), 0o644); err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	return done(cmd, selection{info.Name, file}, "Selected %s for %s and the directories below it.", info.Name, filepath.Dir(file))
}

// unselect removes only this directory's own file, and says what still applies.
func unselect(cmd *cobra.Command) error {
	info, err := os.Lstat(selectionFile)
	removed := err == nil && !info.IsDir()
	if removed {
		err = os.Remove(selectionFile)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s, err := findSelection()
	switch {
	case err != nil:
		return err
	case s.Machine == "":
		return done(cmd, s, "No machine is selected here now.")
	case removed:
		return done(cmd, s, "Removed %s. Now %s is selected, by %s.", selectionFile, s.Machine, s.File)
	}
	return fmt.Errorf("%s is selected by %s, which is not this directory's %s; to unset it, delete that file", s.Machine, s.File, selectionFile)
}
