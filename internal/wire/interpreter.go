package wire

import (
	"encoding/json"
	"time"
)

// The calls of the code interpreter. A context is a kernel's state under a lasting id.
const (
	// OpContexts answers with a list of Context.
	OpContexts Op = "contexts"
	// OpCreateContext takes a Context without an ID, and answers with it once its kernel is ready.
	OpCreateContext Op = "create-context"
	// OpRestartContext takes an id. The context keeps that, and loses its state.
	OpRestartContext Op = "restart-context"
	// OpDeleteContext takes an id.
	OpDeleteContext Op = "delete-context"
	// OpExecute takes an Execute, and answers at once with the Context. Each CellEvent then
	// comes as an Item, whose first parts come before it as Data if it is long, and End follows
	// the last. Closing the call interrupts the cell.
	OpExecute Op = "execute"
	// OpWarmKernel starts Python's default context with its usual libraries loaded.
	OpWarmKernel Op = "warm-kernel"
)

// Codes of the interpreter's errors. Bad input is EINVAL, and a bad directory has its errno.
const (
	// CodeNoContext means that there is no context with that id.
	CodeNoContext = "NO_CONTEXT"
	// CodeNoKernel means that the machine has no kernel for the language.
	CodeNoKernel = "NO_KERNEL"
	// CodeKernelFailed means that a kernel did not start.
	CodeKernelFailed = "KERNEL_FAILED"
	// CodeInterpreterFull means that there are too many contexts, or too many cells waiting in one.
	CodeInterpreterFull = "INTERPRETER_FULL"
)

const (
	// MaxContexts bounds a machine's contexts.
	MaxContexts = 64
	// MaxCellEvent bounds the encoding of one CellEvent.
	MaxCellEvent = 64 << 20
)

// KernelUserVariable is the machine's variable that names who runs the kernels. Without it, that
// is the machine's default user.
const KernelUserVariable = "ROOST_KERNEL_USER"

// Context describes a context.
type Context struct {
	ID string `json:"id"`
	// Language is in lower case and in full, as "javascript" for "JS". Empty asks for Python.
	Language string `json:"language"`
	// Dir is where the kernel starts. Empty asks for where commands start.
	Dir string `json:"dir"`
}

// Execute is a cell to run. It names a context or a language, and not both. A language stands
// for its default context, which is made on first use. With neither, it is Python.
type Execute struct {
	Code     string `json:"code"`
	Context  string `json:"context,omitzero"`
	Language string `json:"language,omitzero"`
	// Env holds KEY=VALUE pairs that are laid over the machine's for this cell alone.
	Env []string `json:"env,omitzero"`
}

// CellEventType says which fields of a CellEvent are set.
type CellEventType string

// The types of CellEvent.
const (
	CellStarted CellEventType = "started" // Count; the first, unless the cell never ran
	CellStdout  CellEventType = "stdout"  // Text and Time
	CellStderr  CellEventType = "stderr"  // Text and Time
	CellResult  CellEventType = "result"  // Result
	CellFailed  CellEventType = "error"   // Error
)

// CellEvent is something that a cell gave. All its text is whole UTF-8, and comes from the guest.
type CellEvent struct {
	Type CellEventType `json:"type"`
	// Count is the cell's number in its context, from 1.
	Count  int        `json:"count,omitzero"`
	Text   string     `json:"text,omitzero"`
	Time   time.Time  `json:"time,omitzero"`
	Result *Result    `json:"result,omitzero"`
	Error  *CellError `json:"error,omitzero"`
}

// Result is one value in each of the forms that it has.
type Result struct {
	// Main is set for the value of a cell's last expression, and not for what it displays.
	Main bool `json:"main,omitzero"`
	// Text is as the kernel shows it, so a string has its quotes.
	Text       string `json:"text,omitzero"`
	HTML       string `json:"html,omitzero"`
	Markdown   string `json:"markdown,omitzero"`
	LaTeX      string `json:"latex,omitzero"`
	SVG        string `json:"svg,omitzero"`
	JavaScript string `json:"javascript,omitzero"`
	// PNG, JPEG and PDF are in standard base64, without line breaks.
	PNG  string `json:"png,omitzero"`
	JPEG string `json:"jpeg,omitzero"`
	PDF  string `json:"pdf,omitzero"`

	JSON json.RawMessage `json:"json,omitzero"`
	// Data is a data frame as {column: [values]}.
	Data json.RawMessage `json:"data,omitzero"`
	// Chart is what a figure shows, in the form that E2B's SDKs read.
	Chart json.RawMessage `json:"chart,omitzero"`
	// Extra holds the other forms, by MIME type.
	Extra map[string]json.RawMessage `json:"extra,omitzero"`
}

// CellError is an exception, or else has one of the names below.
type CellError struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Traceback is lines of text without colours.
	Traceback string `json:"traceback"`
}

// Names of a CellError that is not the code's own.
const (
	// ErrorKernelDied means that the kernel ended during the cell. The next cell gets a new one.
	ErrorKernelDied = "KernelDied"
	// ErrorOutOfMemory is ErrorKernelDied for a kernel that was killed for its memory.
	ErrorOutOfMemory = "OutOfMemory"
	// ErrorKernelFailed means that the kernel did not start.
	ErrorKernelFailed = "KernelFailed"
	// ErrorContextRestarting means that the context was restarted during the cell.
	ErrorContextRestarting = "ContextRestarting"
	// ErrorResultTooLarge stands in for an event that passes MaxCellEvent. The cell goes on.
	ErrorResultTooLarge = "ResultTooLarge"
	// ErrorAborted means that the context was deleted, or that the kernel refused the cell.
	ErrorAborted = "ExecutionAborted"
)
