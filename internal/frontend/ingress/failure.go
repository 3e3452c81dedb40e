package ingress

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

const maxListedPorts = 50

var errCrowded = fault.New(fault.Unavailable, "The machine has %d requests and WebSockets open, which is the most. Try again in a moment.", maxVisits)

// showFailure answers a request that was let in and got no answer from the machine.
// Only the machine's owners are told why.
func (in *Ingress) showFailure(w http.ResponseWriter, r *http.Request, v *visit, err error) {
	limit, _ := errors.AsType[*fault.Error](err)
	switch cause := context.Cause(v.ctx); {
	case v.sandboxID != "" && in.sandboxIsAway(v, err):
		noSandbox.showFor(w, r, v.target)
	case v.sandboxID != "" && errors.Is(cause, errRevoked):
		sandboxRefusal(errRevoked, "").showFor(w, r, v.target)
	case errors.Is(cause, errRevoked):
		in.showError(w, r, cause)
	case limit != nil && limit.Kind == fault.OverLimit:
		showLimit(w, r, v, limit)
	default:
		in.noAnswer(r, v, err).showFor(w, r, v.target)
	}
}

func (in *Ingress) noAnswer(r *http.Request, v *visit, err error) page {
	p := page{status: http.StatusBadGateway, Title: "The machine does not answer"}
	switch {
	case r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // a plain return would be a 200 to a client that only closed its sending side
	case v.lease == nil || errors.Is(err, errCrowded):
		p = in.explain(r, err)
	case isClosedPort(err):
		if v.owner {
			p = in.closedPort(r, v)
		}
	case errors.Is(err, errHostPort):
		p.Message = fmt.Sprintf("The service that has its URL is on port %d, which is never forwarded in a sandbox. Give it another.", v.guestPort)
	case hasCode(err, "ENOSYS"):
		p = in.explain(r, fault.New(fault.Conflict, "It has been running since before roost had URLs. A restart keeps its disk."))
		p.Command = "roost restart " + v.Name
	case errors.Is(err, guest.ErrLost) || v.lease.Connected().Err() != nil:
		p.Message = "It was stopped or restored during this request, or it crashed. Try again."
	case errors.Is(err, context.DeadlineExceeded) || hasCode(err, "ETIMEDOUT"):
		p.status, p.Message = http.StatusGatewayTimeout, "It did not accept the connection in time. It may be overloaded."
	case v.guestPort == 0:
		p.Message, p.Command = "The service that has its URL could not be started.", "roost service list "+v.Name
	default:
		p.Message = fmt.Sprintf("What listens on port %d closed the connection without an answer, or does not speak HTTP.", v.guestPort)
	}
	if !v.owner {
		p = siteDown(p.status)
	}
	if isClosedPort(err) {
		p.closedPort = v.guestPort
	}
	return p
}

// siteDown is all that a visitor learns who is no owner.
func siteDown(status int) page {
	return page{status: status, Title: "This site does not answer", Message: "Try again later, or tell its owner."}
}

// showLimit answers for a machine that a limit of its organization keeps from waking.
func showLimit(w http.ResponseWriter, r *http.Request, v *visit, limit *fault.Error) {
	p := page{status: http.StatusTooManyRequests, Title: "This site is asleep", Message: "It has reached a limit. Try again later, or tell its owner."}
	if v.owner {
		p.Title, p.Message, p.Command = "The machine is held asleep", limit.Message, "roost limits"
	}
	if limit.Count != nil && limit.Count.RetryAfter > 0 {
		w.Header().Set("Retry-After", fmt.Sprintf("%.0f", math.Ceil(limit.Count.RetryAfter.Seconds())))
	}
	p.showFor(w, r, v.target)
}

func (in *Ingress) closedPort(r *http.Request, v *visit) page {
	p := page{status: http.StatusBadGateway, Title: fmt.Sprintf("Port %d is closed", v.guestPort)}
	p.Message = fmt.Sprintf("Nothing listens on port %d in %s.", v.guestPort, v.Name)
	switch {
	case v.service != "":
		p.Message += fmt.Sprintf(" The service %.64q should, and has not within %.0f seconds.", v.service, httpServiceWait.Seconds())
		p.Command = "roost service list " + v.Name
	case v.port == 0:
		p.Message += " This URL leads there unless a service has an HTTP port."
		p.Command = "roost service create " + v.Name + " web --http-port PORT -- COMMAND"
	}
	ports, err := ask(v, v.lease.Guest().Ports)
	if err != nil {
		return p
	}
	p.Caption = "No port is open."
	ports = slices.CompactFunc(ports, func(a, b wire.Port) bool { return a.Port == b.Port })
	for _, open := range ports[:min(len(ports), maxListedPorts)] {
		p.Caption = "These ports are open:"
		beside := v.target
		beside.port = open.Port
		host := in.Site.hostOf(beside)
		p.Links = append(p.Links, link{Text: strconv.Itoa(open.Port), URL: in.Site.originBeside(r.Host, host), Note: host})
	}
	if len(ports) > maxListedPorts {
		p.Caption = fmt.Sprintf("%d ports are open. These are the first:", len(ports))
	}
	return p
}
