package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/patternmatcher"
	mode "github.com/tonistiigi/dchapes-mode"

	"github.com/roostvm/roost/internal/catalog/plan"
)

// stage is a stage as far as it has been compiled.
type stage struct {
	*plan.Stage
	c     *compiler
	shell []string
	// variables holds those of ENV and of ARG.
	variables variables
	cmdSet    bool
}

func (s *stage) expand(word string) (string, error) { return s.c.expand(word, s.variables) }

// instruction applies a command to the stage, and gives its step an action if it has one.
func (s *stage) instruction(command instructions.Command, step *plan.Step) (err error) {
	if arg, ok := command.(*instructions.ArgCommand); ok {
		return s.c.declare(&s.variables, arg)
	}
	if words, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := words.Expand(s.expand); err != nil {
			return err
		}
	}
	switch c := command.(type) {
	case *instructions.EnvCommand:
		err = s.env(c)
	case *instructions.WorkdirCommand:
		s.Config.WorkDir = s.absolute(c.Path)
		step.MakeDir = &plan.MakeDir{Path: s.Config.WorkDir, Owner: s.Config.User}
	case *instructions.UserCommand:
		s.Config.User = c.User
	case *instructions.ShellCommand:
		s.shell = c.Shell
	case *instructions.CmdCommand:
		s.Config.Cmd, s.cmdSet = s.commandLine(c.ShellDependantCmdLine), true
	case *instructions.EntrypointCommand:
		if s.Config.Entrypoint = s.commandLine(c.ShellDependantCmdLine); !s.cmdSet {
			s.Config.Cmd = nil // it was meant for the base's entry point
		}
	case *instructions.RunCommand:
		step.Run, err = s.run(c, step.Origin)
	case *instructions.CopyCommand:
		step.Copy, err = s.copy(c, step.Origin)
	case *instructions.AddCommand:
		step.Copy, err = s.add(c, step.Origin)
	case *instructions.LabelCommand, *instructions.MaintainerCommand, *instructions.ExposeCommand,
		*instructions.VolumeCommand, *instructions.StopSignalCommand, *instructions.HealthCheckCommand:
		// These are for a container's runtime.
	default:
		err = fmt.Errorf("%s is not supported; put its instruction in the Dockerfiles that start from this image", strings.ToUpper(command.Name()))
	}
	return err
}

func (s *stage) env(c *instructions.EnvCommand) (err error) {
	for _, pair := range c.Env {
		if s.variables, err = s.variables.with(pair.Key, pair.Value); err != nil {
			return err
		}
		if s.Config.Env, err = variables(s.Config.Env).with(pair.Key, pair.Value); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.Config.WorkDir, name)
}

func (s *stage) commandLine(c instructions.ShellDependantCmdLine) []string {
	if !c.PrependShell || len(c.CmdLine) == 0 {
		return c.CmdLine
	}
	return append(slices.Clone(s.shell), strings.Join(c.CmdLine, " "))
}

func (s *stage) run(c *instructions.RunCommand, by plan.Origin) (*plan.Run, error) {
	switch {
	case len(c.CmdLine) == 0:
		return nil, errors.New("RUN needs a command")
	case instructions.GetNetwork(c) == instructions.NetworkNone:
		return nil, errors.New("RUN --network=none is not supported; without it, the step has a machine's usual network")
	case len(instructions.GetDevices(c)) > 0:
		return nil, errors.New("RUN --device is not supported; a machine has none of the host's devices")
	}
	run := &plan.Run{Env: s.variables, User: s.Config.User, Dir: s.absolute(".")}
	for _, name := range proxyArgs {
		if value, ok := s.c.Args[name]; ok && s.variables.index(name) < 0 {
			run.Env = append(slices.Clip(run.Env), name+"="+value)
		}
	}
	line := c.ShellDependantCmdLine
	if len(line.Files) > 0 {
		line.CmdLine = []string{withHeredocs(line)}
	}
	if len(line.Files) > 0 && strings.HasPrefix(line.CmdLine[0], "#!") {
		run.Script = line.CmdLine[0]
	} else {
		run.Args = s.commandLine(line)
	}
	for _, m := range instructions.GetMounts(c) {
		mount, err := s.mount(m, by)
		if err != nil {
			return nil, err
		}
		run.Mounts = append(run.Mounts, mount)
	}
	// A mount must not cover one that lies below it.
	slices.SortStableFunc(run.Mounts, func(a, b plan.Mount) int { return cmp.Compare(a.Target, b.Target) })
	return run, nil
}

// withHeredocs returns the script that a command with heredocs stands for.
func withHeredocs(c instructions.ShellDependantCmdLine) string {
	if first := c.Files[0]; parser.MustParseHeredoc(c.CmdLine[0]) != nil {
		if first.Chomp {
			return parser.ChompHeredocContent(first.Data)
		}
		return first.Data
	}
	script := c.CmdLine[0]
	for _, file := range c.Files {
		script += "\n" + file.Data + file.Name
	}
	return script
}

func (s *stage) mount(m *instructions.Mount, by plan.Origin) (plan.Mount, error) {
	mount := plan.Mount{Target: s.absolute(m.Target)}
	switch {
	case m.Type == instructions.MountTypeSecret || m.Type == instructions.MountTypeSSH:
		return mount, fmt.Errorf("RUN --mount=type=%s is not supported; pass a value with --build-arg, which the image does not keep", m.Type)
	case mount.Target == "/" && !s.c.outline:
		return mount, errors.New("a mount needs a target other than /")
	case m.Type == instructions.MountTypeTmpfs:
		mount.Mode = "1777"
	case m.Type == instructions.MountTypeCache && m.From == "":
		mount.Cache = cmp.Or(m.CacheID, mount.Target)
		mount.Owner = fmt.Sprintf("%d:%d", valueOr(m.UID, 0), valueOr(m.GID, 0))
		mount.Mode = fmt.Sprintf("%o", valueOr(m.Mode, 0o755))
	default:
		from, err := s.c.source(m.From, by)
		mount.Files = &plan.Files{Stage: from, Sources: []string{cmp.Or(m.Source, ".")}}
		return mount, err
	}
	return mount, nil
}

func valueOr(p *uint64, fallback uint64) uint64 {
	if p == nil {
		return fallback
	}
	return *p
}

var remote = regexp.MustCompile(`^([a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:)`)

func (s *stage) copy(c *instructions.CopyCommand, by plan.Origin) (*plan.Copy, error) {
	if c.Parents {
		return nil, errors.New("COPY --parents is not supported; give each directory a COPY of its own")
	}
	if i := slices.IndexFunc(c.SourcePaths, remote.MatchString); i >= 0 {
		return nil, fmt.Errorf("%.200s is not a file of the context, and the server fetches nothing for a build; use RUN with curl, wget or git", c.SourcePaths[i])
	}
	if _, err := mode.ParseWithUmask(c.Chmod, 0); c.Chmod != "" && (err != nil || strings.Trim(c.Chmod, "01234567") == "" && len(strings.TrimLeft(c.Chmod, "0")) > 4) {
		return nil, fmt.Errorf("--chmod takes a mode such as 755 or u+x, not %.40q", c.Chmod)
	}
	if _, err := patternmatcher.New(c.ExcludePatterns); err != nil {
		return nil, fmt.Errorf("--exclude: %w", err)
	}
	from, err := s.c.source(c.From, by)
	if err != nil {
		return nil, err
	}
	step := &plan.Copy{
		Files: plan.Files{Stage: from, Sources: c.SourcePaths, Exclude: c.ExcludePatterns},
		Dest:  s.absolute(c.DestPath), Owner: c.Chown, Mode: c.Chmod,
	}
	if _, last := path.Split(c.DestPath); last == "" || last == "." {
		step.Dest = strings.TrimSuffix(step.Dest, "/") + "/"
	}
	if err := c.ExpandRaw(func(text string) (string, error) { return s.c.expandText(text, s.variables) }); err != nil {
		return nil, err
	}
	for _, file := range c.SourceContents {
		step.Inline = append(step.Inline, plan.InlineFile{Name: path.Base(file.Path), Contents: file.Data})
	}
	return step, nil
}

func (s *stage) add(c *instructions.AddCommand, by plan.Origin) (*plan.Copy, error) {
	step, err := s.copy(&instructions.CopyCommand{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, ExcludePatterns: c.ExcludePatterns}, by)
	if err != nil {
		return nil, err
	}
	if c.Checksum != "" {
		return nil, errors.New("ADD --checksum is only for URLs; remove it")
	}
	step.Unpack = c.Unpack == nil || *c.Unpack
	return step, nil
}
