package wire

// Codes of an Error that are not errno names.
const (
	// CodeNoSession means that the agent knows no command with that id.
	CodeNoSession = "NO_SESSION"
	// CodeExited means that the command has already ended.
	CodeExited = "EXITED"
	// CodeReplaced ends an attachment whose place another has taken.
	CodeReplaced = "REPLACED"
)

// Error is a failure that the agent reports. Its text comes from the guest.
type Error struct {
	// Code is an errno name such as ENOENT, or one of the Code constants.
	Code string `json:"code"`
	// Message is a whole explanation, and names the path if there is one.
	Message string `json:"message"`
	Path    string `json:"path,omitzero"`
}

func (e *Error) Error() string { return e.Message }
