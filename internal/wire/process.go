package wire

// The calls on processes. A process is a command that its clients name by pid or by tag,
// and of which the agent remembers how it was asked for.
const (
	// OpStartProcess is OpStart, with the process's tag as its Args. A relative Dir starts
	// at the user's home, a program that cannot be executed is an error, and the Timeout
	// acts as a SIGKILL through OpSignalProcess.
	OpStartProcess Op = "start-process"
	// OpJoinProcess is OpAttach for a ProcessSelector, also of a process that has lately
	// ended. The output begins with what no client has had.
	OpJoinProcess Op = "join-process"
	// OpProcesses lists each Process that runs, oldest first.
	OpProcesses Op = "processes"
	// OpProcessInput takes a ProcessInput and then data. It answers once the process has
	// that in its pipe or terminal, and never mixes it with another call's.
	OpProcessInput Op = "process-input"
	// OpCloseProcessInput takes a ProcessSelector, and ends its stdin after what is queued.
	OpCloseProcessInput Op = "close-process-input"
	// OpSignalProcess takes a ProcessSignal, for the process's group. After SIGKILL it hangs
	// up on the rest of a terminal's session, and answers once the process has ended.
	OpSignalProcess Op = "signal-process"
	// OpResizeProcess takes a ProcessSize.
	OpResizeProcess Op = "resize-process"
)

const (
	// CodeUnknownUser means that a process was to run as a user who does not exist.
	CodeUnknownUser = "UNKNOWN_USER"
	// CodeNoInput means that a process does not take input of that kind, or no longer.
	CodeNoInput = "NO_INPUT"
)

const (
	// MaxProcessInput bounds the data of one OpProcessInput.
	MaxProcessInput = 16 << 20
	// MaxProcessTag bounds a tag, in bytes.
	MaxProcessTag = 256
)

// Process is a process as it was asked for. Very long Args and Env are cut short.
type Process struct {
	PID  int      `json:"pid"`
	Tag  string   `json:"tag,omitzero"`
	Args []string `json:"args"`
	Env  []string `json:"env,omitzero"`
	Dir  string   `json:"dir,omitzero"`
}

// ProcessSelector names a process by its Tag, or else its PID. Of several, it is the
// newest that runs.
type ProcessSelector struct {
	PID int    `json:"pid,omitzero"`
	Tag string `json:"tag,omitzero"`
}

// ProcessInput says where data goes.
type ProcessInput struct {
	ProcessSelector
	// TTY must be what the process was started with.
	TTY bool `json:"tty,omitzero"`
}

// ProcessSignal is a signal for a process.
type ProcessSignal struct {
	ProcessSelector
	Signal string `json:"signal"`
}

// ProcessSize is a new size for a process's terminal.
type ProcessSize struct {
	ProcessSelector
	Size
}
