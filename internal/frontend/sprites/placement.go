package sprites

import (
	"fmt"
	"math"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

// whereabouts are the fields by which a request asks for a node, and an answer names it.
type whereabouts struct {
	Node   string `json:"node,omitempty"`
	Region string `json:"region,omitempty"`
}

func (a *api) whereabouts(node string) whereabouts {
	if a.Router.Alone() {
		node = ""
	}
	return whereabouts{Node: node, Region: a.Router.RegionOf(node)}
}

func whereaboutsIn(p *jsonapi.Params) whereabouts {
	return whereabouts{Node: p.Get("node"), Region: p.Get("region")}
}

// need checks what a request asks for. In a cluster the node that serves it has been chosen by that.
func (a *api) need(r request, asked whereabouts) (forward.Need, error) {
	need := forward.Need{Node: asked.Node, Region: asked.Region}
	if need.Node != "" && !r.principal.May(auth.Operate) {
		return need, fault.New(fault.Forbidden, "only the operator may choose a node; leave it out, or ask for a region")
	}
	return need, a.Router.Fits(need)
}

func (a *api) toNewMachine(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) {
		var body createRequest
		a.Router.Peek(r.Request, &body)
		options, _ := body.options() // the chosen node refuses a bad size
		need, err := a.need(r, body.asked(a.Router))
		if err == nil {
			need, err = a.Router.NeedOfMachine(r.Context(), r.principal, need, options)
		}
		withNotes(r.Context(), func(n *notes) { n.machine = body.Name })
		return need, err
	})
}

func (a *api) toImport(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) {
		p := jsonapi.ParseParams(r.URL.RawQuery)
		need, err := a.need(r, whereaboutsIn(p))
		if need.Isolation, need.MemoryBytes = p.Get("isolation"), p.Count("memory_bytes", math.MaxInt64); need.MemoryBytes == 0 {
			need.MemoryBytes = machine.DefaultMemory
		}
		return need, err
	})
}

func (a *api) toNewVolume(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) {
		var body newVolume
		a.Router.Peek(r.Request, &body)
		r.about(body.Name)
		need, err := a.needOfVolume(r, body)
		if err != nil {
			return need, err
		}
		return a.Router.NeedOfVolume(r.Context(), r.principal.Org, need)
	})
}

func (a *api) needOfVolume(r request, body newVolume) (forward.Need, error) {
	need, err := a.need(r, body.whereabouts)
	if err != nil || body.Near == "" {
		return need, err
	} else if need.Node != "" {
		return need, fault.New(fault.Invalid, "near and node both say where the volume goes; give one")
	}
	m, err := a.Guard.Machine(r.Context(), r.principal, auth.Volumes, body.Near)
	need.Node, need.Because = m.Node, fmt.Sprintf("the volume must be with the machine %q, but ", m.Name)
	return need, err
}

// checkBeside refuses a volume of another node than the request's machine.
func (a *api) checkBeside(r request, volume string) error {
	node, err := a.Router.NodeOfVolume(r.Context(), r.principal, volume)
	if m := r.admit.machine; err == nil && node != "" && node != m.Node {
		return fault.New(fault.Conflict, "the volume %q is on the node %s and the machine %q on %s, and they must be on one; "+
			"for a volume beside the machine, run: roost volume create VOLUME --near %[3]s; for a machine beside the volume: roost create NAME --volume %[1]s:/PATH",
			volume, node, m.Name, m.Node)
	}
	return err
}

// toBuilder is for what makes an image, which every node can then use.
func (a *api) toBuilder(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) { return forward.Need{MemoryBytes: machine.DefaultMemory}, nil })
}
