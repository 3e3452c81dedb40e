package wire

import (
	"encoding/json"
	"time"
)

const (
	// MaxChunk is the most output or input in one message.
	MaxChunk = 32 << 10
	// OutputWindow is how far an attachment's acknowledgements may trail before
	// the agent stops reading the command's output.
	OutputWindow = 1 << 20
	// InputWindow is how much input may be unacknowledged without blocking.
	InputWindow = 256 << 10
)

// Command describes a process to start.
type Command struct {
	// Path is the program, searched for in the command's PATH unless it holds a
	// slash. Empty means Args[0], or bash if Args is empty too.
	Path string `json:"-"`
	// Args is the whole argument vector, with the program's name first.
	Args []string `json:"-"`
	// Env holds KEY=VALUE pairs that are laid over the machine's.
	Env []string `json:"-"`
	// Dir is relative to the image's WorkDir or else the home directory, which is
	// also the default.
	Dir string `json:"-"`

	TTY bool `json:"tty,omitzero"`
	// Rows and Cols default to 24 and 80.
	Rows uint16 `json:"rows,omitzero"`
	Cols uint16 `json:"cols,omitzero"`
	// Stdin gives a command without a terminal a pipe in place of /dev/null.
	Stdin bool `json:"stdin,omitzero"`
	// Log also keeps long output in files: see CommandLog.
	Log bool `json:"log,omitzero"`

	// Timeout kills the command and its descendants. Time that the machine
	// spends asleep does not count. Zero is no limit.
	Timeout time.Duration `json:"timeout,omitzero"`
	// MaxRunAfterDisconnect does the same once the last attachment has left.
	MaxRunAfterDisconnect time.Duration `json:"max_run_after_disconnect,omitzero"`
	// User is "user[:group]", by name or number, in place of the machine's own.
	User string `json:"user,omitzero"`
	// Shell says that the program is bash, and that sh will do where there is none.
	Shell bool `json:"shell,omitzero"`
	// OwnShell, with Shell, prefers the user's own. An agent that ignores it runs bash.
	OwnShell bool `json:"own_shell,omitzero"`
	// Login is set for a command that comes by SSH.
	Login *Login `json:"login,omitzero"`
}

type plainCommand Command

// encodedCommand carries a command's strings as bytes, because JSON strings
// would replace whatever is not UTF-8.
type encodedCommand struct {
	plainCommand
	RawPath []byte   `json:"path,omitempty"`
	RawArgs [][]byte `json:"args,omitempty"`
	RawEnv  [][]byte `json:"env,omitempty"`
	RawDir  []byte   `json:"dir,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (c Command) MarshalJSON() ([]byte, error) {
	return json.Marshal(encodedCommand{
		plainCommand: plainCommand(c),
		RawPath:      []byte(c.Path),
		RawArgs:      convert[[]byte](c.Args),
		RawEnv:       convert[[]byte](c.Env),
		RawDir:       []byte(c.Dir),
	})
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Command) UnmarshalJSON(data []byte) error {
	var e encodedCommand
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	*c = Command(e.plainCommand)
	c.Path, c.Dir = string(e.RawPath), string(e.RawDir)
	c.Args, c.Env = convert[string](e.RawArgs), convert[string](e.RawEnv)
	return nil
}

func convert[To, From string | []byte](in []From) (out []To) {
	for _, s := range in {
		out = append(out, To(s))
	}
	return out
}

// Attach says how a client joins a command.
type Attach struct {
	// Client names the attachment. Attaching again under the same name replaces
	// the old attachment and keeps its input offset, and starting again under it
	// joins the command that the name already started. Empty is anonymous.
	Client string `json:"client,omitzero"`
	// Offset is the first byte of output wanted. Nil replays all that is kept.
	Offset *int64 `json:"offset,omitzero"`
}

// SessionInfo describes a command that runs or has lately ended.
type SessionInfo struct {
	// ID is a decimal counter.
	ID string `json:"id"`
	// Command is the argument vector, cut short if it is very long.
	Command      []string  `json:"command"`
	Dir          string    `json:"dir"`
	PID          int       `json:"pid"`
	TTY          bool      `json:"tty,omitzero"`
	Rows         uint16    `json:"rows,omitzero"`
	Cols         uint16    `json:"cols,omitzero"`
	Created      time.Time `json:"created"`
	LastActivity time.Time `json:"last_activity"`
	// Attached counts the clients that are connected now.
	Attached    int   `json:"attached,omitzero"`
	OutputBytes int64 `json:"output_bytes,omitzero"`
	Exited      bool  `json:"exited,omitzero"`
	ExitCode    int   `json:"exit_code,omitzero"`
	// Logged says that the agent heeds the command's Log.
	Logged bool `json:"logged,omitzero"`
	// NoInput says that the command has no input, or that it has been closed.
	NoInput bool `json:"no_input,omitzero"`
}

// Attached is the agent's answer to a start or an attach.
type Attached struct {
	SessionInfo
	// Offset is that of the first byte of output that will come.
	Offset int64 `json:"offset,omitzero"`
	// Dropped counts the bytes that were asked for and are no longer kept.
	Dropped int64 `json:"dropped,omitzero"`
	// StderrOffset counts the standard error in the output before Offset.
	StderrOffset int64 `json:"stderr_offset,omitzero"`
	// InputOffset counts the bytes of input that the agent has taken from this
	// client. The next write continues from there.
	InputOffset int64 `json:"input_offset,omitzero"`
	InputClosed bool  `json:"input_closed,omitzero"`
}

// Exit ends a command's output.
type Exit struct {
	// Code is 128+n after signal n.
	Code     int  `json:"code"`
	TimedOut bool `json:"timed_out,omitzero"`
	// Signal is n after signal n, which Code does not tell from an exit with 128+n.
	Signal int `json:"signal,omitzero"`
}

// Size is a terminal's size.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// KillResult says how a killed command ended.
type KillResult struct {
	PID      int `json:"pid"`
	ExitCode int `json:"exit_code"`
	// Forced is set if something outlasted the timeout and got SIGKILL.
	Forced bool `json:"forced,omitzero"`
}
