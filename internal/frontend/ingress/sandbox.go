package ingress

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

// trafficHeader carries a sandbox's traffic token.
const trafficHeader = "E2b-Traffic-Access-Token"

var errHostPort = errors.New("the host serves this port of a sandbox")

// noSandbox is for one that is paused too. E2B's clients compare its message.
var noSandbox = page{status: http.StatusBadGateway, Title: "No running sandbox", Message: "The sandbox was not found"}

// ServeSandboxes makes the hosts that have a sandbox's id for a name lead to it, in any
// organization. Call it before serving.
func (in *Ingress) ServeSandboxes(sandboxes *sandbox.Service) { in.sandboxes = sandboxes }

// ServeSandboxPorts gives h the requests for ports 49983 and 49999 of a sandbox, with
// the headers E2b-Sandbox-Id and E2b-Sandbox-Port set from their host. h admits them
// itself. Call it before serving.
func (in *Ingress) ServeSandboxPorts(h http.Handler) { in.sandboxPorts = h }

// target is Site.target with the sandboxes in it.
func (in *Ingress) target(host string) (target, bool) {
	t, forMachine := in.Site.target(host)
	return in.aim(t), forMachine
}

// aim marks a target that is a sandbox. A name in the form of an id leads to that
// sandbox or to nothing, so that no machine gets its traffic by taking the name.
func (in *Ingress) aim(t target) target {
	switch {
	case in.sandboxes == nil || t.Name == "":
	case t.Org == auth.DefaultOrg && sandbox.IsID(t.Name):
		s, _ := in.sandboxes.Find(t.Name) // if there is none, its Ref names no machine
		return target{Ref: s.Ref(), port: t.port, sandboxID: t.Name, byID: true}
	case in.Machines.Door(t.Ref).Sandbox:
		if m, err := in.Machines.Get(context.Background(), t.Ref); err == nil && m.Sandbox != nil {
			t.Ref, t.sandboxID = m.Ref(), m.Sandbox.ID
		}
	}
	return t
}

// sandboxOf returns zero for any other machine.
func (in *Ingress) sandboxOf(t target) (sandbox.Sandbox, error) {
	if t.sandboxID == "" {
		return sandbox.Sandbox{}, nil
	}
	return in.sandboxes.Find(t.sandboxID)
}

func networkOf(s sandbox.Sandbox) machine.SandboxNetwork {
	if s.Sandbox == nil {
		return machine.SandboxNetwork{}
	}
	return s.Sandbox.Network
}

func (in *Ingress) handToHost(w http.ResponseWriter, r *http.Request, t target) {
	r.Header.Set("E2b-Sandbox-Id", t.sandboxID)
	r.Header.Set("E2b-Sandbox-Port", strconv.Itoa(t.port))
	in.sandboxPorts.ServeHTTP(w, r)
}

// sandboxIsAway reports whether a visit has failed because its sandbox is paused or gone.
func (in *Ingress) sandboxIsAway(v *visit, err error) bool {
	now, gone := in.sandboxOf(v.target)
	paused := machine.IsHeld(err) || errors.Is(context.Cause(v.ctx), sandbox.ErrPaused) || gone == nil && v.lease != nil && now.Paused()
	return paused || gone != nil || in.Machines.Door(v.Ref).ID == ""
}

// sandboxRefusal is a 403 whatever was missing, as E2B's is. signIn may be empty.
func sandboxRefusal(err error, signIn string) page {
	p := page{status: http.StatusForbidden, Title: "No access", Message: err.Error()}
	if errors.Is(err, errPrivate) || fault.KindOf(err) == fault.NotFound {
		p.Message = "This sandbox is private. Send its trafficAccessToken as the header " + trafficHeader + "."
	}
	if signIn != "" {
		p.Links = []link{{Text: "Sign in", URL: signIn}}
	}
	return p
}

// showFor is show, but gives a program that has asked for a sandbox E2B's JSON.
func (p page) showFor(w http.ResponseWriter, r *http.Request, t target) {
	if t.sandboxID == "" || strings.Contains(r.Header.Get("Accept"), "text/html") {
		p.show(w, r)
		return
	}
	if p.closedPort != 0 {
		p.Message = "The sandbox is running but port is not open"
	}
	p.begin(w, "application/json")
	_ = json.NewEncoder(w).Encode(struct { // fails only if the client has left
		SandboxID string `json:"sandboxId"`
		Message   string `json:"message"`
		Port      int    `json:"port,omitzero"`
		Code      int    `json:"code"`
	}{t.sandboxID, p.Message, p.closedPort, p.status})
}
