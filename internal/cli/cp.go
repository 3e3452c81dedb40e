package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// statusInterrupted is that of a program that Ctrl-C ended.
const statusInterrupted = 128 + 2

func cpCommand() *cobra.Command {
	var recursive, asRoot bool
	cmd := &cobra.Command{
		Use:   "cp [flags] SRC... DST",
		Short: "Copy files to, from or between machines",
		Long: `Copy files to, from or between machines. NAME:PATH is a path in a machine, relative
to the image's WORKDIR or else the home directory. Write a local name that has a
colon as ./NAME. Where no argument names a machine, :PATH is in the one that
roost use has selected.

As with cp, a source goes inside DST if that is a directory, and DIR/. stands for
what DIR holds. Modes are kept. Each file is replaced whole or not at all.`,
		Example: `  roost cp notes.txt web:
  roost cp -r ./site web:site
  roost cp -r web:site/dist/. ./public
  roost cp --root nginx.conf web:/etc/nginx/`,
		Args: takes("SRC", "DST..."),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			args, err := nameSelection(args)
			if err != nil {
				return err
			}
			places := make([]place, len(args))
			for i, arg := range args {
				places[i] = parsePlace(c, arg, asRoot)
			}
			// An interrupted download has a temporary file to remove.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			_, err = working("Copying", func() (any, error) {
				return nil, copyAll(ctx, places[:len(places)-1], places[len(places)-1], recursive)
			})
			if err != nil && ctx.Err() != nil {
				return exitStatus(statusInterrupted)
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "copy directories, with all that they hold")
	cmd.Flags().BoolVar(&asRoot, "root", false, "act as root in the machine")
	return cmd
}

var machinePrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9-]*):`)

// inMachine reports whether arg is NAME:PATH. On Windows, C:\x is local.
func inMachine(arg string) bool {
	return machinePrefix.MatchString(arg) && filepath.VolumeName(arg) == ""
}

// nameSelection puts the selected machine before each :PATH. Beside a NAME:PATH,
// that is a local name.
func nameSelection(args []string) ([]string, error) {
	if slices.ContainsFunc(args, inMachine) {
		return args, nil
	}
	named := slices.Clone(args)
	for i, arg := range args {
		if strings.HasPrefix(arg, ":") {
			s, err := findSelection()
			if err != nil {
				return nil, err
			}
			named[i] = s.Machine + arg
		}
	}
	return named, nil
}

// parsePlace reads NAME:PATH or a local path.
func parsePlace(c *client.Client, arg string, asRoot bool) place {
	if !inMachine(arg) {
		return localPlace(arg)
	}
	match := machinePrefix.FindStringSubmatch(arg)
	files := c.Machine(match[1]).Files()
	if asRoot {
		files = files.AsRoot()
	}
	path := arg[len(match[0]):]
	switch path {
	case "":
		path = "."
	case "~", "~/": // which has no name of its own to give a copy
		path = "~/."
	}
	return remotePlace{files: files, machine: match[1], path: path}
}

func copyAll(ctx context.Context, sources []place, dst place, recursive bool) error {
	for _, src := range sources {
		if src.machineName() == "" && dst.machineName() == "" {
			return usagef("neither %s nor %s is in a machine; write one as NAME:PATH", src, dst)
		}
		if src.machineName() == dst.machineName() {
			return usagef("to copy within a machine, run: roost exec %s -- cp ...", src.machineName())
		}
	}
	mode, err := dst.stat(ctx)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	intoDir := err == nil && mode.IsDir()
	if len(sources) > 1 && !intoDir {
		return fmt.Errorf("%s is not a directory, so it cannot take several sources", dst)
	}
	for _, src := range sources {
		target := dst
		if intoDir {
			target = dst.join(src.base())
		} else if err := checkParent(ctx, dst); err != nil {
			return err
		}
		if err := copyOne(ctx, src, target, recursive); err != nil {
			return err
		}
	}
	return nil
}

// checkParent refuses to make up a missing directory, as the API would.
func checkParent(ctx context.Context, dst place) error {
	_, err := dst.parent().stat(ctx)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("cannot create %s: the directory %s does not exist", dst, dst.parent())
	}
	return err
}

func copyOne(ctx context.Context, src, dst place, recursive bool) error {
	mode, err := src.stat(ctx)
	switch {
	case err != nil:
		return err
	case mode.IsDir() && !recursive:
		return fmt.Errorf("%s is a directory; to copy it, add -r", src)
	case mode.IsDir():
		return copyTree(ctx, src, dst)
	case strings.HasSuffix(filepath.ToSlash(dst.String()), "/"):
		return fmt.Errorf("cannot copy into %s: there is no such directory", dst)
	}
	contents, err := src.open(ctx)
	if err != nil {
		return err
	}
	defer contents.Close()
	if err := dst.write(ctx, contents, mode.Perm()); err != nil {
		return fmt.Errorf("copy %s to %s: %w", src, dst, err)
	}
	return nil
}

func copyTree(ctx context.Context, src, dst place) error {
	archive, err := src.readTar(ctx)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := dst.writeTar(ctx, archive); err != nil {
		return fmt.Errorf("copy %s to %s: %w", src, dst, err)
	}
	return nil
}
