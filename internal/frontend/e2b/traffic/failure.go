package traffic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// Kinds of fault that only this front end has.
const (
	// notRunning is the only one that the SDKs read as the end of a sandbox.
	notRunning  fault.Kind = "not_running"
	interrupted fault.Kind = "interrupted"
	timedOut    fault.Kind = "timeout"
)

var (
	// errNotRunning does not tell a paused sandbox from none. Clients match its words.
	errNotRunning = fault.New(notRunning, "The sandbox was not found")
	errEnded      = fault.New(notRunning, "the sandbox was paused, killed or restarted during the call")
	errStopping   = fault.New(fault.Unavailable, "the server is stopping; the sandbox goes on, so connect again")
)

// form is how a kind of error is told over plain HTTP, and over Connect.
type form struct {
	status int
	code   connect.Code
}

var (
	invalid   = form{http.StatusBadRequest, connect.CodeInvalidArgument}
	forbidden = form{http.StatusForbidden, connect.CodePermissionDenied}
	missing   = form{http.StatusNotFound, connect.CodeNotFound}
	conflict  = form{http.StatusConflict, connect.CodeFailedPrecondition}
	tooLarge  = form{http.StatusRequestEntityTooLarge, connect.CodeInvalidArgument}
	tooMany   = form{http.StatusTooManyRequests, connect.CodeResourceExhausted}
	// Not resource_exhausted, which the SDKs read as a rate limit that will pass.
	noSpace  = form{http.StatusInsufficientStorage, connect.CodeFailedPrecondition}
	stranger = form{http.StatusUnauthorized, connect.CodeUnauthenticated}
	internal = form{http.StatusInternalServerError, connect.CodeInternal}
)

var formByKind = map[fault.Kind]form{
	fault.Invalid:      invalid,
	fault.Unauthorized: stranger,
	fault.Forbidden:    forbidden,
	fault.NotFound:     missing,
	fault.Conflict:     conflict,
	fault.NotBuilt:     conflict,
	fault.TooLarge:     tooLarge,
	fault.NoSpace:      noSpace,
	fault.OverLimit:    tooMany,
	fault.Unavailable:  {http.StatusServiceUnavailable, connect.CodeUnavailable},
	fault.Gone:         {http.StatusBadGateway, connect.CodeUnavailable},
	notRunning:         {http.StatusBadGateway, connect.CodeUnavailable},
	timedOut:           {http.StatusGatewayTimeout, connect.CodeDeadlineExceeded},
	interrupted:        {http.StatusInternalServerError, connect.CodeCanceled},
}

// formByGuestCode has the agent's errors that a caller can mend.
var formByGuestCode = map[string]form{
	"ENOENT":       missing,
	"EEXIST":       {http.StatusConflict, connect.CodeAlreadyExists},
	"ENOTEMPTY":    conflict,
	"EBUSY":        conflict,
	"ETXTBSY":      conflict,
	"EAGAIN":       conflict, // the machine is at its limit of processes
	"ENOMEM":       conflict,
	"ENOSYS":       conflict, // the machine holds an older agent
	"ENOTTY":       conflict,
	"ENOBUFS":      tooMany,
	"EACCES":       forbidden,
	"EPERM":        forbidden,
	"EROFS":        forbidden,
	"EINVAL":       invalid,
	"EISDIR":       invalid,
	"ENOTDIR":      invalid,
	"ELOOP":        invalid,
	"ENOEXEC":      invalid,
	"ENAMETOOLONG": invalid,
	"E2BIG":        tooLarge,
	"EFBIG":        tooLarge,
	"ENOSPC":       noSpace,
	"EDQUOT":       noSpace,

	wire.CodeNoSession:   missing,
	wire.CodeUnknownUser: stranger,
}

// failure is an error as a client and the audit log get it.
type failure struct {
	form
	message string
	// audited is a code, which holds nothing of the request's.
	audited string
	// fromGuest says that the request was let in, whatever the status.
	fromGuest bool
}

// explain is the one place where errors become statuses and words. It logs those whose own
// words may hold details of the host. If ctx was ended with a fault, that is the error.
func (rt *Router) explain(ctx context.Context, err error) failure {
	if cause := context.Cause(ctx); fault.KindOf(cause) != fault.Internal {
		err = cause
	}
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return failure{cmp.Or(formByKind[e.Kind], internal), e.Message, string(e.Kind), false}
	}
	if e, ok := errors.AsType[*connect.Error](err); ok {
		return failure{form{http.StatusInternalServerError, e.Code()}, e.Message(), e.Code().String(), false}
	}
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return failure{cmp.Or(formByGuestCode[e.Code], internal), e.Message, e.Code, true}
	}
	_, tooLong := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLong:
		err = fault.New(fault.TooLarge, "the request is too large; put long data in a file")
	case errors.Is(err, guest.ErrLost):
		err = errEnded
	case errors.Is(err, context.DeadlineExceeded):
		err = fault.New(timedOut, "the time allowed for the call has passed")
	case ctx.Err() != nil:
		err = fault.New(interrupted, "the client has gone")
	default:
		rt.Log.ErrorContext(ctx, "a request for a sandbox failed", "error", err)
		err = fault.New(fault.Internal, "the server failed; its log has the cause")
	}
	return rt.explain(ctx, err)
}

// write sends the failure as a whole answer over plain HTTP.
func (f failure) write(w http.ResponseWriter, sandboxID string) {
	body := struct {
		SandboxID string `json:"sandboxId,omitempty"`
		Message   string `json:"message"`
		Code      int    `json:"code"`
	}{Message: f.message, Code: f.status}
	if f.status == http.StatusBadGateway {
		body.SandboxID = sandboxID[:min(len(sandboxID), 64)]
	}
	writeJSON(w, f.status, body)
}

func (f failure) connectError() *connect.Error {
	return connect.NewError(f.code, errors.New(strings.ToValidUTF8(f.message, "?")))
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	body, _ := json.Marshal(v) // of plain fields
	body = append(body, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body))) // so that it is whole once it is flushed
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may be gone
}
