// Package dockerfile turns a Dockerfile into a plan. It touches no machine, and
// builds for every system that the command line runs on.
package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
)

const (
	// MaxBytes bounds a Dockerfile.
	MaxBytes        = 1 << 20
	maxInstructions = 2000
	// maxStages bounds the machines of one build.
	maxStages = 32
)

// File is a Dockerfile, and what the user has chosen for its build.
type File struct {
	Text []byte
	Args map[string]string
	// Target names the stage to build. Without one, it is the last.
	Target string
}

// Compile plans the stages that the target needs. It calls configOf for each image
// that they use.
func (f File) Compile(configOf func(image string) (plan.Config, error)) (plan.Plan, error) {
	return (&compiler{File: f, configOf: configOf}).compile()
}

// Outline is Compile without a look at any image. Its plan has the right stages
// and steps but is not fit to run, since it lacks the images' variables.
func (f File) Outline() (plan.Plan, error) {
	return (&compiler{File: f, outline: true, configOf: func(string) (plan.Config, error) { return plan.Config{}, nil }}).compile()
}

// UnusedArgs returns the names in Args that no ARG declares.
func (f File) UnusedArgs() (unused []string) {
	c := compiler{File: f}
	if c.parse() != nil {
		return nil
	}
	declared := slices.Clone(proxyArgs)
	for _, stage := range c.stages {
		for _, command := range stage.Commands {
			if arg, ok := command.(*instructions.ArgCommand); ok {
				c.globalArgs = append(c.globalArgs, *arg)
			}
		}
	}
	for _, command := range c.globalArgs {
		for _, arg := range command.Args {
			declared = append(declared, arg.Key)
		}
	}
	for name := range f.Args {
		if !slices.Contains(declared, name) {
			unused = append(unused, name)
		}
	}
	slices.Sort(unused)
	return unused
}

type compiler struct {
	File
	configOf func(image string) (plan.Config, error)
	outline  bool

	escape     rune
	stages     []instructions.Stage
	globalArgs []instructions.ArgCommand
	globals    variables
	// expanded counts the bytes that variables have been replaced with.
	expanded int

	done   map[int]*stage // by index; nil while the stage is being compiled
	images map[string]*plan.Stage
	plan   plan.Plan
}

func (c *compiler) compile() (plan.Plan, error) {
	if err := c.parse(); err != nil {
		return nil, err
	}
	target := len(c.stages) - 1
	if c.Target != "" {
		var found bool
		if target, found = instructions.HasStage(c.stages, c.Target); !found {
			return nil, fault.New(fault.Invalid, "the Dockerfile has no stage %.80q; %s", c.Target, c.stageNames())
		}
	}
	c.globals = platformArgs(c.stages[target].Name)
	for _, command := range c.globalArgs {
		if err := c.declare(&c.globals, &command); err != nil {
			return nil, at(command.Location(), err)
		}
	}
	c.done, c.images = map[int]*stage{}, map[string]*plan.Stage{}
	if _, err := c.stage(target); err != nil {
		return nil, err
	}
	return c.plan, nil
}

func (c *compiler) stageNames() string {
	var names []string
	for _, s := range c.stages {
		if s.Name != "" {
			names = append(names, s.Name)
		}
	}
	if len(names) == 0 {
		return "name one with: FROM IMAGE AS NAME"
	}
	return fmt.Sprintf("it has: %.300s", strings.Join(names, ", "))
}

// Decode makes a text file's bytes plain, whichever system it was saved on.
func Decode(text []byte) ([]byte, error) {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // the decoders replace what is malformed
	if bytes.Contains(text, []byte{0}) || bytes.Contains(text, []byte("\r")) && !bytes.Contains(text, []byte("\n")) {
		return nil, errors.New("it is not plain text with LF or CRLF line ends; save it as UTF-8")
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

var parsePrefix = regexp.MustCompile(`^dockerfile parse error on line \d+: `)

func (c *compiler) parse() error {
	if len(c.Text) > MaxBytes {
		return fault.New(fault.TooLarge, "the Dockerfile is over the limit of %d bytes; put long scripts in files, and COPY them", MaxBytes)
	}
	text, err := Decode(c.Text)
	if err != nil {
		return fault.New(fault.Invalid, "the Dockerfile cannot be read: %v", err)
	}
	result, err := parser.Parse(bytes.NewReader(text))
	if err == nil && len(result.AST.Children) > maxInstructions {
		return fault.New(fault.TooLarge, "the Dockerfile is over the limit of %d instructions; join some", maxInstructions)
	} else if err == nil {
		c.escape = result.EscapeToken
		c.stages, c.globalArgs, err = instructions.Parse(result.AST, nil)
	}
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
		message := parsePrefix.ReplaceAllString(err.Error(), "")
		return at(located.Locations[0], errors.New(strings.Replace(message, "no build stage in current context", "only ARG may come before the first FROM", 1)))
	} else if err != nil {
		return fault.New(fault.Invalid, "the Dockerfile cannot be read: %.300v", err)
	}
	if len(c.stages) == 0 {
		return fault.New(fault.Invalid, "the Dockerfile has no FROM; start it with one, such as: FROM base")
	}
	for i, s := range c.stages {
		if first, _ := instructions.HasStage(c.stages, s.Name); s.Name != "" && first != i {
			return at(s.Location, fmt.Errorf("an earlier stage is named %q too; rename one", s.Name))
		}
	}
	return nil
}

// placed is an error that already names its line.
type placed struct{ error }

func (p placed) Unwrap() error { return p.error }

// at makes err a fault that names its line.
func at(location []parser.Range, err error) error {
	if _, ok := errors.AsType[placed](err); ok || err == nil {
		return err
	}
	kind := fault.Invalid
	if f, ok := errors.AsType[*fault.Error](err); ok {
		kind = f.Kind
	}
	return placed{fault.New(kind, "%s: %.1000v", place(location), err)}
}

func place(location []parser.Range) string {
	line := 1
	if len(location) > 0 {
		line = max(line, location[0].Start.Line)
	}
	return "line " + strconv.Itoa(line)
}

// origin shortens an instruction to what fits a line.
func origin(location []parser.Range, code string) plan.Origin {
	const width = 120
	text := []rune(strings.Join(strings.Fields(code), " "))
	if len(text) > width {
		text = append(text[:width-1], '…')
	}
	return plan.Origin{Place: place(location), Text: string(text)}
}

// stage compiles a stage once, after those that it needs.
func (c *compiler) stage(index int) (*stage, error) {
	if s, seen := c.done[index]; seen && s == nil {
		return nil, errors.New("the stages need each other in a circle; copy only from earlier ones")
	} else if seen {
		return s, nil
	}
	c.done[index] = nil
	source := c.stages[index]
	s, err := c.from(index)
	if err != nil {
		return nil, at(source.Location, err)
	}
	s.Origin = origin(source.Location, source.SourceCode)
	for _, command := range source.Commands {
		step := plan.Step{Origin: origin(command.Location(), fmt.Sprint(command))}
		if err := s.instruction(command, &step); err != nil {
			return nil, at(command.Location(), err)
		}
		s.Steps = append(s.Steps, step)
	}
	c.done[index] = s
	return s, at(source.Location, c.add(s.Stage))
}

func (c *compiler) add(s *plan.Stage) error {
	if c.plan = append(c.plan, s); len(c.plan) > maxStages {
		return fmt.Errorf("a build may use %d stages and images; build some as images of their own", maxStages)
	}
	return nil
}

// from starts a stage.
func (c *compiler) from(index int) (*stage, error) {
	source := c.stages[index]
	name, err := c.expand(source.BaseName, c.globals)
	if err != nil {
		return nil, err
	}
	platform, err := c.expand(source.Platform, c.globals)
	if err != nil {
		return nil, err
	}
	// The command line may run on another processor than the server.
	if native := "linux/" + runtime.GOARCH; !c.outline && platform != "" && platform != "linux" && !strings.HasPrefix(platform+"/", native+"/") {
		return nil, fmt.Errorf("this server builds only for %s, not %.80s; remove --platform", native, platform)
	}
	s := &stage{c: c, Stage: &plan.Stage{}, shell: []string{"/bin/sh", "-c"}}
	switch earlier, isStage := instructions.HasStage(c.stages[:index], name); {
	case name == "":
		return nil, fmt.Errorf("%.80s is empty; give it a value with an ARG before the first FROM, or with --build-arg", source.BaseName)
	case isStage:
		parent, err := c.stage(earlier)
		if err != nil {
			return nil, err
		}
		s.Parent, s.Config, s.shell, s.variables = parent.Stage, parent.Config, parent.shell, parent.variables
	case name != "scratch":
		s.Image = name
		if s.Config, err = c.configOf(name); err != nil {
			return nil, err
		}
		s.variables = s.Config.Env
	}
	return s, nil
}

// source finds what a --from names: a stage, by name or number, or an image. For
// "" it returns nil, which stands for the context.
func (c *compiler) source(from string, by plan.Origin) (*plan.Stage, error) {
	if from == "" {
		return nil, nil
	}
	name, err := c.expand(from, c.globals)
	if err != nil {
		return nil, err
	} else if name == "" {
		return nil, fmt.Errorf("%.80s is empty; --from sees only an ARG before the first FROM", from)
	}
	index, isStage := instructions.HasStage(c.stages, name)
	if n, err := strconv.Atoi(name); err == nil {
		if n < 0 || n >= len(c.stages) {
			return nil, fmt.Errorf("there is no stage %d; they count from 0 to %d", n, len(c.stages)-1)
		}
		index, isStage = n, true
	}
	if isStage {
		s, err := c.stage(index)
		if err != nil {
			return nil, err
		}
		return s.Stage, nil
	}
	if c.images[name] == nil {
		if _, err := c.configOf(name); err != nil {
			return nil, err
		}
		c.images[name] = &plan.Stage{Origin: plan.Origin{Place: by.Place, Text: "FROM " + name}, Image: name}
		if err := c.add(c.images[name]); err != nil {
			return nil, err
		}
	}
	return c.images[name], nil
}
