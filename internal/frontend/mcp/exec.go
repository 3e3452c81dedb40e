package mcp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// defaultWait is well under the minute after which most clients give up on a call.
	defaultWait = 30 * time.Second
	// defaultInputWait is short, since a program that reads input seldom ends on it.
	defaultInputWait = 2 * time.Second
	// maxCommandBytes is under what Linux takes as one argument.
	maxCommandBytes = 120 << 10
)

func (h *Handler) addExecTools() {
	add(h, about{"exec", "Run a command", destroys | reachesOut,
		"Run a shell line (cmd) or a program (argv) in a sprite, with no terminal. Returns the exit code, stdout and stderr. " +
			"A command that outlasts wait is not killed: it comes back as running, for exec_output. " +
			"Long output keeps its head and tail, and names a file that has the rest."}, call.exec)
	add(h, about{"exec_output", "Follow a command", reads,
		"Wait for a command to end, and get its status and the output since cursor. Safe to repeat. " +
			"The sprite stays awake during the wait; between calls, a command that only sleeps is paused with it."}, call.execOutput)
	add(h, about{"exec_input", "Send input to a command", destroys | reachesOut,
		"Write to a command that exec started with stdin true, then do as exec_output does."}, call.execInput)
	add(h, about{"exec_list", "List commands", reads, "List the commands that run in a sprite."}, call.execList)
	add(h, about{"exec_kill", "End a command", destroys | repeatable,
		"Signal a command and its descendants, and kill what is left of them after timeout."}, call.execKill)
}

type execArguments struct {
	onSprite
	Cmd     string   `json:"cmd,omitempty" jsonschema:"A line or script for bash -c (sh where there is no bash). Give cmd or argv"`
	Argv    []string `json:"argv,omitempty" jsonschema:"A program and its arguments, run without a shell"`
	Path    string   `json:"path,omitempty" jsonschema:"Rarely needed: the executable to run in place of the first word, without a shell"`
	Dir     string   `json:"dir,omitempty" jsonschema:"Working directory. Default: the home directory, or the image's WORKDIR"`
	Env     []string `json:"env,omitempty" jsonschema:"Variables to add, as KEY=VALUE"`
	Input   string   `json:"input,omitempty" jsonschema:"Text for standard input, up to 256 KiB. Default: none, so nothing waits for it"`
	Stdin   bool     `json:"stdin,omitempty" jsonschema:"Keep standard input open for exec_input"`
	Wait    span     `json:"wait,omitempty" jsonschema:"How long to wait for the end. Default 30s; 0s leaves it running at once"`
	Timeout span     `json:"timeout,omitempty" jsonschema:"Kill the command after this long, such as 10m. Default: never"`
}

// adapt takes Sprites' cmd, which may be a list, and the stdin that models expect.
func (execArguments) adapt(arguments object) {
	adaptEnv(arguments)
	if list, ok := arguments["cmd"].([]any); ok && arguments["argv"] == nil {
		arguments["argv"], arguments["cmd"] = list, nil
	}
	if text, ok := arguments["stdin"].(string); ok && text != "true" && text != "false" && arguments["input"] == nil {
		arguments["input"], arguments["stdin"] = text, nil
	}
}

// words returns the argument vector, or nil for a shell line.
func (in execArguments) words() ([]string, error) {
	switch {
	case len(in.Cmd)+len(strings.Join(in.Argv, ""))+len(strings.Join(in.Env, "")) > maxCommandBytes:
		return nil, fmt.Errorf("a command and its env can have %d bytes; put a longer script in a file with file_write, and run that", maxCommandBytes)
	case in.Cmd != "" && len(in.Argv) > 0:
		return nil, errors.New("give cmd for a shell line or argv for a program, not both")
	case len(in.Argv) > 0 && in.Argv[0] == "":
		return nil, errors.New("argv must start with the program")
	case len(in.Argv) > 0:
		return in.Argv, nil
	case strings.TrimSpace(in.Cmd) == "":
		return nil, errors.New("give cmd for a shell line, or argv for a program")
	case in.Path == "":
		return nil, nil
	}
	parser := shellwords.NewParser()
	words, err := parser.Parse(in.Cmd)
	if err != nil || parser.Position >= 0 || len(words) == 0 {
		return nil, errors.New("with path, no shell reads cmd; leave path out, or give argv")
	}
	return words, nil
}

func checkInput(input string) error {
	if len(input) > wire.InputWindow {
		return fmt.Errorf("input can have %d bytes; put more in a file with file_write, and let the command read that", wire.InputWindow)
	}
	return nil
}

func (c call) exec(ctx context.Context, in execArguments) (commandResult, error) {
	words, wordsErr := in.words()
	_, envErr := parseEnv(in.Env)
	wait, waitErr := in.Wait.parse("wait", defaultWait, maxWait)
	timeout, timeoutErr := in.Timeout.parse("timeout", 0, math.MaxInt64)
	if err := errors.Join(wordsErr, envErr, waitErr, timeoutErr, checkInput(in.Input)); err != nil {
		return commandResult{}, err
	}
	m := c.machine(in.onSprite)
	return c.visit(ctx, visit{machine: m, wait: wait, input: in.Input, endInput: in.Input != "" && !in.Stdin,
		prepare: func(ctx context.Context) *client.Cmd {
			cmd := m.Shell(ctx, "-c", in.Cmd)
			if words != nil {
				cmd = m.Command(ctx, words[0], words[1:]...)
			}
			cmd.Path, cmd.Dir, cmd.Env, cmd.Timeout = in.Path, in.Dir, in.Env, timeout
			cmd.Detachable, cmd.Log, cmd.Interactive = true, true, in.Stdin
			return cmd
		}})
}

type onSession struct {
	onSprite
	SessionID sessionID `json:"session_id" jsonschema:"From exec or exec_list"`
}

type outputArguments struct {
	onSession
	Cursor string `json:"cursor,omitempty" jsonschema:"From the last result, to get only what is new. Default: the start"`
	Wait   span   `json:"wait,omitempty" jsonschema:"How long to wait for the end. Default 30s; 0s returns what there is"`
}

func (c call) execOutput(ctx context.Context, in outputArguments) (commandResult, error) {
	return c.revisit(ctx, in, defaultWait, visit{})
}

type inputArguments struct {
	onSession
	Input  string `json:"input,omitempty" jsonschema:"Text to write. End a line with a newline"`
	Close  bool   `json:"close,omitempty" jsonschema:"Close standard input after it"`
	Cursor string `json:"cursor,omitempty" jsonschema:"From the last result, to get only what is new. Default: the start"`
	Wait   span   `json:"wait,omitempty" jsonschema:"How long to collect output, unless the command ends. Default 2s"`
}

func (c call) execInput(ctx context.Context, in inputArguments) (commandResult, error) {
	if in.Input == "" && !in.Close {
		return commandResult{}, errors.New("give input, or set close; to only read, call exec_output")
	}
	if err := checkInput(in.Input); err != nil {
		return commandResult{}, err
	}
	return c.revisit(ctx, outputArguments{in.onSession, in.Cursor, in.Wait}, defaultInputWait, visit{input: in.Input, endInput: in.Close})
}

// revisit goes back to a command, with the input that v has.
func (c call) revisit(ctx context.Context, in outputArguments, wait time.Duration, v visit) (_ commandResult, err error) {
	if v.wait, err = in.Wait.parse("wait", wait, maxWait); err != nil {
		return commandResult{}, err
	}
	if v.from, err = parseCursor(in.Cursor); err != nil {
		return commandResult{}, err
	}
	v.machine, v.session = c.machine(in.onSprite), in.SessionID
	v.prepare = func(ctx context.Context) *client.Cmd {
		return v.machine.AttachAt(ctx, v.session.number(), v.from.offset())
	}
	result, err := c.visit(ctx, v)
	// The API has one 404 for a missing machine and a missing command, and refuses an
	// offset before anyone has seen that the id is now another command's.
	if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrInvalid) {
		if _, missing := findSession(ctx, v.machine, v.session); missing != nil {
			return result, missing
		}
		if errors.Is(err, client.ErrInvalid) {
			return result, errCursor
		}
	}
	return result, err
}
