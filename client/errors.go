package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"
)

// Kinds of [*Error], for use with [errors.Is]. An error about a file also
// matches [fs.ErrNotExist], [fs.ErrExist] or [fs.ErrPermission].
var (
	ErrInvalid      = errors.New("invalid request")
	ErrUnauthorized = errors.New("missing or wrong token")
	ErrNotFound     = errors.New("not found")
	ErrConflict     = errors.New("conflict")
	// ErrGone means that the command had already ended, or that its machine was
	// stopped, restored or destroyed.
	ErrGone        = errors.New("gone")
	ErrTooLarge    = errors.New("too large")
	ErrNoSpace     = errors.New("no space left")
	ErrUnavailable = errors.New("unavailable")
	// ErrForbidden means that the token or its role does not allow the request, or
	// that a file's permissions do not.
	ErrForbidden = errors.New("forbidden")
	// ErrOverLimit means that a limit was met. [Error.Code] says which.
	ErrOverLimit = errors.New("over a limit")
)

var (
	// ErrUnreachable means that no connection to the server could be made.
	ErrUnreachable = errors.New("cannot reach the server")
	// ErrLost means that contact with a command ended for good before its exit
	// status arrived.
	ErrLost = errors.New("lost the command")
	// ErrDetached is what [Cmd.Wait] returns after [Cmd.Detach].
	ErrDetached = errors.New("detached from the command")
)

var kindByStatus = map[int]error{
	http.StatusBadRequest:            ErrInvalid,
	http.StatusUnauthorized:          ErrUnauthorized,
	http.StatusNotFound:              ErrNotFound,
	http.StatusConflict:              ErrConflict,
	http.StatusGone:                  ErrGone,
	http.StatusRequestEntityTooLarge: ErrTooLarge,
	http.StatusInsufficientStorage:   ErrNoSpace,
	http.StatusServiceUnavailable:    ErrUnavailable,
	http.StatusForbidden:             ErrForbidden,
	http.StatusTooManyRequests:       ErrOverLimit,
}

var kindByErrno = map[string]error{
	"ENOENT": fs.ErrNotExist,
	"EEXIST": fs.ErrExist,
	"EACCES": fs.ErrPermission,
	"EPERM":  fs.ErrPermission,
}

// Error is a failure that the server reported.
type Error struct {
	// StatusCode is the HTTP status, or 0 if the failure came within a stream
	// that gave none.
	StatusCode int
	// Code is the API's error code, such as "not_found", or for a file the name
	// of an errno, such as "ENOENT".
	Code    string
	Message string

	// Limit and Current come with [ErrOverLimit]. They count bytes for
	// [CodeDiskLimit], and seconds for [CodeAllowanceSpent].
	Limit, Current int64
	// Window is the time that the limit is for, if it is a rate.
	Window time.Duration
	// RetryAfter is set if waiting that long is enough.
	RetryAfter time.Duration
}

// The codes of an [*Error] for an organization's [Limits].
const (
	CodeCreationRate   = "sprite_creation_rate_limited"
	CodeConcurrent     = "concurrent_sprite_limit_exceeded"
	CodeDiskLimit      = "disk_limit_exceeded"
	CodeAllowanceSpent = "runtime_allowance_spent"
)

func (e *Error) Error() string { return e.Message }

// Is reports whether e is of the kind target.
func (e *Error) Is(target error) bool {
	return target != nil && (target == kindByStatus[e.StatusCode] || target == kindByErrno[e.Code])
}

func responseError(resp *http.Response) *Error {
	var body struct {
		Error, Message, Code string
		Limit                int64
		Current              int64 `json:"current_count"`
		Window               int64 `json:"window_seconds"`
		RetryAfter           int64 `json:"retry_after_seconds"`
	}
	// Whatever is not the API's JSON, such as a proxy's page, leaves the status to speak.
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&body)
	return &Error{
		StatusCode: resp.StatusCode,
		Code:       cmp.Or(body.Code, body.Error),
		Message:    cmp.Or(body.Message, body.Error, "the server answered "+resp.Status),
		Limit:      body.Limit,
		Current:    body.Current,
		Window:     time.Duration(body.Window) * time.Second,
		RetryAfter: time.Duration(body.RetryAfter) * time.Second,
	}
}

// ExitError reports a command that ended with a status other than 0.
type ExitError struct {
	// Code is the exit status: 128+n after signal n, 127 if the program was not
	// found, and 126 if it could not be executed.
	Code int
	// TimedOut is set if [Cmd.Timeout] ended the command.
	TimedOut bool
	// Stderr holds the end of the command's standard error, if [Cmd.Output]
	// collected it.
	Stderr []byte
}

func (e *ExitError) Error() string {
	if e.TimedOut {
		return fmt.Sprintf("timed out (exit status %d)", e.Code)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}
