package traffic

import (
	"context"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

// visit is a request that has been let into a sandbox, which is awake. The request's
// context ends, with a fault, when its token does or the sandbox is paused or killed.
type visit struct {
	trail
	sandbox   sandbox.Sandbox
	principal auth.Principal
	lease     *machine.Lease
	// user is empty for the sandbox's default.
	user string
	// keepalive is the longest silence that a stream's client wants.
	keepalive time.Duration

	rt     *Router
	crowd  *crowd
	ctx    context.Context
	cancel context.CancelCauseFunc
	// streamEnds undo what stream has done.
	streamEnds []func()
}

type visitKey struct{}

// visitOf returns the visit that a Connect method is called for.
func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

func (v *visit) guest() *guest.Client { return v.lease.Guest() }

// stream says that the request lasts as long as its client likes. Neither a pause nor the
// server's stop waits for it. Call it once, after About and Note, and before the answer.
func (v *visit) stream() error {
	leave, err := v.rt.crowds.stream(v.crowd)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(v.rt.Stopping, func() { v.cancel(errStopping) })
	v.streamEnds = append(v.streamEnds, leave, func() { stop() })
	v.lease.Attach()
	v.Start()
	return nil
}

func (v *visit) endStream() {
	for _, end := range v.streamEnds {
		end()
	}
}

// cut never says not_found, which the SDKs would take to be about a file or a process.
func (v *visit) cut(cause error) {
	if fault.KindOf(cause) == fault.NotFound {
		cause = fault.New(notRunning, "%v", cause)
	}
	v.cancel(cause)
}

// serveEnvs gives the variables that the sandbox sets for every command.
func (rt *Router) serveEnvs(w http.ResponseWriter, _ *http.Request, v *visit) error {
	writeJSON(w, http.StatusOK, v.lease.Environment())
	return nil
}
