package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/catalog/dockerfile"
	"github.com/roostvm/roost/internal/catalog/plan"
)

// imageBuild is what a user has asked to build.
type imageBuild struct {
	file, dir string
	client.BuildOptions
}

func imageBuildCommand() *cobra.Command {
	b := imageBuild{BuildOptions: client.BuildOptions{Args: map[string]string{}}}
	cmd := withJSON(&cobra.Command{
		Use:   "build IMAGE [CONTEXT]",
		Short: "Make an image from a Dockerfile, or rebuild a built-in one",
		Long: `Make an image from a Dockerfile. Its steps run in a machine, never on the host.

CONTEXT is the directory whose files COPY and ADD take, less those in its .dockerignore.
It defaults to the Dockerfile's directory, and the Dockerfile to CONTEXT/Dockerfile.

With only the name of a built-in image, that is built anew from its recipe.`,
		Example: `  roost image build app -f Dockerfile
  roost image build app -f deploy/Dockerfile . --build-arg VERSION=1.2 --target runtime
  roost image build dev`,
		Args: func(cmd *cobra.Command, args []string) error {
			return takes([]string{"IMAGE", "CONTEXT"}[:min(max(len(args), 1), 2)]...)(cmd, args)
		},
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if len(args) > 1 {
				b.dir = args[1]
			}
			img, err := b.run(cmd, c, args[0])
			if err != nil {
				return err
			}
			return imageReady(cmd, img)
		}),
	})
	cmd.Flags().StringVarP(&b.file, "file", "f", "", "the Dockerfile, or - for standard input")
	cmd.Flags().Var(buildArgs(b.Args), "build-arg", "value for an ARG; KEY alone takes it from the environment (repeatable)")
	cmd.Flags().StringVar(&b.Target, "target", "", "the `stage` to build (default the last)")
	cmd.Flags().Var((*countFlag)(&b.CPUs), "cpus", "how many CPUs the steps may use")
	cmd.Flags().Var((*sizeFlag)(&b.MemoryBytes), "memory", "their memory, such as 8G")
	cmd.Flags().StringVar((*string)(&b.Isolation), "isolation", "", "their `boundary`: vm or gvisor (default the server's)")
	return cmd
}

type buildArgs map[string]string

func (a buildArgs) Set(text string) error {
	name, value, given := strings.Cut(text, "=")
	if name == "" {
		return errors.New("write KEY=VALUE, or KEY for its value in the environment")
	}
	if !given {
		value, given = os.LookupEnv(name)
	}
	if given {
		a[name] = value
	}
	return nil
}

func (buildArgs) String() string { return "" }
func (buildArgs) Type() string   { return "KEY=VALUE" }

func (b imageBuild) run(cmd *cobra.Command, c *client.Client, name string) (none client.Image, _ error) {
	if b.dir == "" && !slices.ContainsFunc([]string{"file", "build-arg", "target", "cpus", "memory", "isolation"}, cmd.Flags().Changed) {
		img, err := c.Image(cmd.Context(), name)
		if err == nil && img.BuiltIn {
			return c.BuildBuiltIn(cmd.Context(), name, progressOf(cmd))
		} else if err != nil && !errors.Is(err, client.ErrNotFound) {
			return none, err
		}
	}
	if b.file == "" {
		b.file = filepath.Join(b.dir, "Dockerfile")
	} else if b.dir == "" {
		b.dir = filepath.Dir(b.file)
	}
	text, err := b.readDockerfile(cmd)
	if err != nil {
		return none, err
	}
	outline, err := dockerfile.File{Text: text, Args: b.Args, Target: b.Target}.Outline()
	if err != nil {
		return none, err
	}
	files, err := openContext(filepath.Clean(b.dir), b.file)
	if err != nil {
		return none, err
	}
	b.Credentials, b.Progress = pullCredentials(cmd, c, outline), progressOf(cmd)
	unreadable := make(chan error, 1)
	if outline.ReadsContext() {
		notef(cmd, "Sending the files in %s", files.dir)
		r, w := io.Pipe()
		defer r.Close()
		go func() {
			err := files.pack(w)
			unreadable <- err
			w.CloseWithError(err)
		}()
		b.Context = r
	}
	img, err := c.BuildImage(cmd.Context(), name, text, b.BuildOptions)
	select {
	case cause := <-unreadable:
		if cause != nil {
			return none, fmt.Errorf("%w; if the build does not need it, name it in .dockerignore", cause)
		}
	default:
	}
	return img, err
}

func (b imageBuild) readDockerfile(cmd *cobra.Command) ([]byte, error) {
	source := cmd.InOrStdin()
	if b.file != "-" {
		f, err := os.Open(b.file)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("there is no %s; name the Dockerfile with -f", b.file)
		} else if err != nil {
			return nil, err
		}
		defer f.Close()
		source = f
	}
	return io.ReadAll(io.LimitReader(source, dockerfile.MaxBytes+1))
}

// pullCredentials returns Docker's credentials for just those images that the
// server will pull.
func pullCredentials(cmd *cobra.Command, c *client.Client, outline plan.Plan) map[string]client.RegistryCredentials {
	credentials := map[string]client.RegistryCredentials{}
	for _, stage := range outline {
		if _, known := credentials[stage.Image]; known || stage.Image == "" {
			continue
		}
		if _, err := c.Image(cmd.Context(), stage.Image); errors.Is(err, client.ErrNotFound) {
			credentials[stage.Image] = savedCredentials(cmd, stage.Image)
		}
	}
	return credentials
}
