package e2b

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/machine"
)

// issuerParam names, in the URL of an upload, the node that knows its ticket.
const issuerParam = "node"

// placed runs h if an admitted request is this node's, and has it follow a sandbox that has left
// meanwhile. It returns forward.ErrAnswered if another node has answered.
func (a *api) placed(rt route, w http.ResponseWriter, r request, h handler) (err error) {
	switch {
	case a.Router.Alone():
		return h(w, r)
	case rt.place != nil:
		err = rt.place(w, r)
	case strings.Contains(rt.pattern, "{volume}"):
		err = a.toVolume(w, r)
	default:
		err = a.Router.To(w, r.Request, r.sandbox.Node)
	}
	if err != nil {
		return err
	} else if r.sandbox.ID == "" {
		return h(w, r)
	}
	a.Router.Keep(r.Request)
	if err = h(w, r); fault.KindOf(err) == fault.NotFound {
		return cmp.Or(a.Router.Follow(w, r.Request, r.sandbox.ID), err)
	}
	return err
}

// toIssuer comes before a request is admitted, so it tells the sender nothing about the nodes.
func (a *api) toIssuer(rt route, w http.ResponseWriter, r request) error {
	if rt.pattern != auth.OpenTemplateUpload {
		return nil
	}
	err := a.Router.To(w, r.Request, r.URL.Query().Get(issuerParam))
	if err != nil && !errors.Is(err, forward.ErrAnswered) {
		return fault.New(fault.Unavailable, "the node that has the build does not answer; start the build again")
	}
	return err
}

func (a *api) toWorker(w http.ResponseWriter, r request) error {
	return a.Router.ToWorker(w, r.Request)
}

func (a *api) toVolume(w http.ResponseWriter, r request) error {
	v, err := a.findVolume(r)
	if err != nil {
		return err
	}
	node, err := a.Router.NodeOfVolume(r.Context(), r.principal, v.Name)
	if err != nil {
		return err
	}
	return a.Router.To(w, r.Request, node)
}

func (a *api) toNewVolume(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) {
		return a.Router.NeedOfVolume(r.Context(), r.principal.Org, forward.Need{})
	})
}

func (a *api) toNewSandbox(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) {
		var body newSandbox
		a.Router.Peek(r.Request, &body)
		found, _ := a.Templates.Resolve(r.Context(), r.principal, body.TemplateID) // the chosen node refuses a bad one
		o := machine.Options{Image: found.Image}
		if err := a.applyMounts(r, body.VolumeMounts, &o); err != nil {
			return forward.Need{}, err
		}
		return a.Router.NeedOfMachine(r.Context(), r.principal, forward.Need{}, o)
	})
}

// toBuilder keeps a template's builds on one node, which has its uploads and its cached steps.
func (a *api) toBuilder(w http.ResponseWriter, r request) error {
	return a.Router.ToChosen(w, r.Request, func() (forward.Need, error) {
		var body struct{ Name, Alias string }
		a.Router.Peek(r.Request, &body)
		id, node, err := a.Templates.Locate(r.Context(), r.principal.Org, cmp.Or(r.PathValue("template"), body.Name, body.Alias), "")
		return forward.Need{Near: node, Key: id}, err
	})
}

// toBuild leaves a build that has ended to the database.
func (a *api) toBuild(w http.ResponseWriter, r request) error {
	_, node, err := a.Templates.Locate(r.Context(), r.principal.Org, r.PathValue("template"), r.PathValue("build"))
	if err != nil {
		return err
	}
	return a.Router.To(w, r.Request, node)
}
