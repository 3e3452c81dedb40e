package sprites

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

// Kinds of fault that only this front end has.
const (
	forbidden                   = fault.Forbidden
	methodNotAllowed fault.Kind = "method_not_allowed"
	guestTimeout     fault.Kind = "timeout"
)

// maxGuestText bounds an error's text that came from a guest, in bytes. The
// whole body then fits the 1 KiB that WebSocket clients keep of a refusal.
const maxGuestText = 400

var statusByKind = map[fault.Kind]int{
	fault.Invalid:      http.StatusBadRequest,
	fault.Unauthorized: http.StatusUnauthorized,
	fault.NotFound:     http.StatusNotFound,
	fault.Conflict:     http.StatusConflict,
	fault.NotBuilt:     http.StatusConflict,
	fault.Gone:         http.StatusGone,
	fault.TooLarge:     http.StatusRequestEntityTooLarge,
	fault.NoSpace:      http.StatusInsufficientStorage,
	fault.Unavailable:  http.StatusServiceUnavailable,
	fault.OverLimit:    http.StatusTooManyRequests,
	forbidden:          http.StatusForbidden,
	methodNotAllowed:   http.StatusMethodNotAllowed,
	guestTimeout:       http.StatusGatewayTimeout,
}

// kindByErrno has the errors of a guest's system calls that the caller can mend.
var kindByErrno = map[string]fault.Kind{
	"ENOENT":       fault.NotFound,
	"EEXIST":       fault.Conflict,
	"ENOTEMPTY":    fault.Conflict,
	"EBUSY":        fault.Conflict,
	"ETXTBSY":      fault.Conflict,
	"EAGAIN":       fault.Conflict, // the machine is at its limit of processes
	"ENOMEM":       fault.Conflict,
	"ENOSYS":       fault.Conflict, // the machine holds an older agent
	"EACCES":       forbidden,
	"EPERM":        forbidden,
	"EROFS":        forbidden,
	"EINVAL":       fault.Invalid,
	"EISDIR":       fault.Invalid,
	"ENOTDIR":      fault.Invalid,
	"ELOOP":        fault.Invalid,
	"ENAMETOOLONG": fault.Invalid,
	"E2BIG":        fault.TooLarge,
	"EFBIG":        fault.TooLarge,
	"ENOSPC":       fault.NoSpace,
	"EDQUOT":       fault.NoSpace,
}

// failure is an error as a client sees it.
type failure struct {
	status int
	// Error is a code, except about a file: there the SDKs want the text in it,
	// and the name of an errno in Code.
	Error   string `json:"error"`
	Message string `json:"message"`
	Code    string `json:"code,omitempty"`
	Path    string `json:"path,omitempty"`
	*limitMet
}

// limitMet is what a 429 adds.
type limitMet struct {
	Limit             int   `json:"limit"`
	CurrentCount      int   `json:"current_count"`
	WindowSeconds     int64 `json:"window_seconds,omitempty"`
	RetryAfterSeconds int64 `json:"retry_after_seconds,omitempty"`
	UpgradeAvailable  bool  `json:"upgrade_available"`
}

func toLimitMet(c fault.Count) *limitMet {
	roundUp := func(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
	return &limitMet{Limit: c.Limit, CurrentCount: c.Current, WindowSeconds: roundUp(c.Window), RetryAfterSeconds: roundUp(c.RetryAfter)}
}

// write sends the failure as a whole response.
func (f failure) write(w http.ResponseWriter) {
	if l := f.limitMet; l != nil {
		set := func(name string, n int64) { w.Header().Set(name, strconv.FormatInt(n, 10)) }
		set("X-RateLimit-Limit", int64(l.Limit))
		set("X-RateLimit-Remaining", int64(max(l.Limit-l.CurrentCount, 0)))
		if l.RetryAfterSeconds > 0 {
			set("Retry-After", l.RetryAfterSeconds)
			set("X-RateLimit-Reset", time.Now().Unix()+1+l.RetryAfterSeconds)
		}
	}
	jsonapi.Write(w, f.status, f)
}

// fileError marks an error of a file route.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

func newFailure(kind fault.Kind, message string) failure {
	status, ok := statusByKind[kind]
	if !ok {
		status = http.StatusInternalServerError
	}
	return failure{status: status, Error: string(kind), Message: message}
}

// explain is the one place where errors become statuses and words for a client.
// It logs those whose own words may hold details of the host.
func (a *api) explain(r *http.Request, err error) (f failure) {
	defer func() { noteFailure(r.Context(), err, f) }()
	if e, ok := errors.AsType[*fault.Error](err); ok {
		f = newFailure(e.Kind, e.Message)
		if e.Count != nil {
			f.Error, f.limitMet = cmp.Or(e.Count.Code, f.Error), toLimitMet(*e.Count)
		}
		return f
	}
	if e, ok := errors.AsType[*wire.Error](err); ok {
		if _, onFile := errors.AsType[fileError](err); onFile {
			return fileFailure(e)
		}
		return commandFailure(e)
	}
	switch {
	case r.Context().Err() != nil:
		return newFailure(fault.Internal, "the request was interrupted, because the server is stopping or the client left")
	case errors.Is(err, guest.ErrLost):
		// Not 503, which tells clients that nothing was started.
		return newFailure(fault.Gone, "the machine was stopped, restored or destroyed, or it crashed")
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled): // by us, since the request goes on
		return newFailure(guestTimeout, "the machine does not answer; if that lasts, restart it")
	}
	a.Log.ErrorContext(r.Context(), "request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	return newFailure(fault.Internal, "the server failed; its log has the cause")
}

func errnoKind(code string) fault.Kind {
	if kind, ok := kindByErrno[code]; ok {
		return kind
	}
	return fault.Internal
}

func fileFailure(e *wire.Error) failure {
	f := newFailure(errnoKind(e.Code), guestText(e.Error()))
	f.Error, f.Code, f.Path = f.Message, guestText(e.Code), guestText(e.Path)
	return f
}

func commandFailure(e *wire.Error) failure {
	kind := errnoKind(e.Code)
	switch {
	case e.Code == wire.CodeNoSession:
		kind = fault.NotFound
	case e.Code == wire.CodeExited:
		kind = fault.Gone
	case e.Code == wire.CodeReplaced:
		kind = fault.Conflict
	case kind == fault.NotFound || kind == forbidden:
		kind = fault.Invalid // a bad working directory; 404 would say that the machine is missing
	}
	return newFailure(kind, guestText(e.Error()))
}

// guestText makes a guest's words safe to print: short, and on one plain line.
func guestText(s string) string {
	var b strings.Builder
	for _, r := range s {
		if b.Len() >= maxGuestText {
			return b.String() + "…"
		}
		if !unicode.IsPrint(r) {
			r = '?'
		}
		b.WriteRune(r)
	}
	return b.String()
}
