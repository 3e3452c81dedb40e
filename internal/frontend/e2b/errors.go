package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
)

// statusByKind has no 502, and 503 only for what began nothing: the SDKs repeat a request
// that gets either, even a create, and send nothing by which to recognize it.
var statusByKind = map[fault.Kind]int{
	fault.Invalid:      http.StatusBadRequest,
	fault.Unauthorized: http.StatusUnauthorized,
	fault.Forbidden:    http.StatusForbidden,
	fault.NotFound:     http.StatusNotFound,
	fault.Conflict:     http.StatusConflict,
	fault.NotBuilt:     http.StatusConflict,
	fault.Gone:         http.StatusGone,
	fault.TooLarge:     http.StatusRequestEntityTooLarge,
	fault.NoSpace:      http.StatusInsufficientStorage,
	fault.OverLimit:    http.StatusTooManyRequests,
	fault.Unavailable:  http.StatusServiceUnavailable,
	fault.Internal:     http.StatusInternalServerError,
}

// maxRetryAfter is the longest wait that a 429 names. The SDKs sleep for it within the call.
const maxRetryAfter = 15 * time.Second

// failure is an error as a client sees it.
type failure struct {
	kind       fault.Kind
	message    string
	retryAfter time.Duration
}

// errorBody repeats the status, since the JavaScript SDK looks only there.
type errorBody struct {
	Code      int        `json:"code"`
	Message   string     `json:"message"`
	ErrorCode fault.Kind `json:"error_code"`
}

func (f failure) body() errorBody {
	return errorBody{Code: cmp.Or(statusByKind[f.kind], http.StatusInternalServerError), Message: f.message, ErrorCode: f.kind}
}

func (f failure) write(w http.ResponseWriter, namedCode bool) {
	if f.retryAfter > 0 && (f.retryAfter <= maxRetryAfter || f.kind != fault.OverLimit) {
		w.Header().Set("Retry-After", strconv.FormatInt(int64((f.retryAfter+time.Second-1)/time.Second), 10))
	}
	body := f.body()
	if !namedCode {
		jsonapi.Write(w, body.Code, body)
		return
	}
	jsonapi.Write(w, body.Code, struct {
		Code    fault.Kind `json:"code"`
		Message string     `json:"message"`
	}{f.kind, f.message})
}

// explain is the one place where errors become words for a client. It logs those whose own
// words may hold details of the host.
func (a *api) explain(r *http.Request, err error) failure {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		f := failure{kind: e.Kind, message: e.Message}
		if e.Count != nil {
			f.retryAfter = e.Count.RetryAfter
		}
		return f
	}
	switch {
	case r.Context().Err() != nil:
		return failure{kind: fault.Internal, message: "the request was interrupted, because the server is stopping or the client left"}
	case errors.Is(err, guest.ErrLost):
		return failure{kind: fault.Gone, message: "the sandbox was paused or killed meanwhile, or it crashed"}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled): // by us, since the request goes on
		return failure{kind: fault.Internal, message: "the sandbox does not answer; if that lasts, run: roost restart ID"}
	}
	a.Log.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "error", err)
	return failure{kind: fault.Internal, message: "the server failed; its log has the cause"}
}
