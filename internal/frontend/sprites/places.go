package sprites

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
)

// place says which node of a cluster serves a route. It gets a request that has been
// authorized, and returns nil if it is this node's, as forward.Router.To does.
type place func(a *api, w http.ResponseWriter, r request) error

// places has the routes by method and path, or else by how their paths begin.
var places = map[string]place{
	one:          (*api).toMachine,
	"GET " + one: (*api).toMachineOrRecord,

	"GET " + one + "/events": here, // they tell of a node that is down

	"POST /v1/sprites":    (*api).toNewMachine,
	"POST " + importsPath: (*api).toImport,
	"POST /v1/volumes":    (*api).toNewVolume,

	"/v1/volumes/{volume}": (*api).toVolume,

	"POST /v1/images/pull":             (*api).toBuilder,
	"POST /v1/images/import":           (*api).toBuilder,
	"POST " + oneImage + "/build":      (*api).toBuilder,
	"POST " + oneImage + "/dockerfile": (*api).toBuilder,

	// Only a node with machines has a boundary, and the built-in images.
	"GET /v1/server":     (*api).toWorker,
	"GET /v1/images":     (*api).toWorker,
	"GET " + oneImage:    (*api).toWorker,
	"DELETE " + oneImage: (*api).toWorker,

	"/v1/backups":            (*api).toLeader,
	"/v1/login":              (*api).toLeader,
	"/v1/sign-in-links":      (*api).toLeader,
	"/v1/webhooks/{webhook}": (*api).toLeader,

	// These ask the other nodes for what the database lacks.
	"GET /v1/sprites": here,
	"GET /v1/volumes": here,
	"/v1/usage":       here,

	// These two are about the node that is asked.
	"/healthz": here,
	"/metrics": here,

	"/v1/audit":         here,
	"/v1/events":        here,
	"/v1/limits":        here,
	"/v1/members":       here,
	"/v1/networks":      here,
	"/v1/nodes":         here,
	"/v1/oauth":         here,
	"/v1/organizations": here,
	"/v1/policy":        here,
	"/v1/ssh":           here,
	"/v1/tokens":        here,
	"/v1/webhooks":      here,
	"/v1/whoami":        here,
}

// placeOf returns nil for a route that places lacks.
func placeOf(rt route) place {
	if p := places[rt.method+" "+rt.path]; p != nil {
		return p
	}
	for path := rt.path; path != ""; path = path[:strings.LastIndexByte(path, '/')] {
		if p := places[path]; p != nil {
			return p
		}
	}
	return nil
}

// placed runs h if the request is this node's, and has it follow a machine that has left meanwhile.
func (a *api) placed(rt route, h handler) handler {
	to := placeOf(rt)
	if a.Router.Alone() || to == nil {
		return h
	}
	return func(w http.ResponseWriter, r request) error {
		if err := to(a, w, r); err != nil {
			return err
		}
		if r.admit == nil || r.admit.machine.ID == "" {
			return h(w, r)
		}
		a.Router.Keep(r.Request)
		err := h(w, r)
		if fault.KindOf(err) == fault.NotFound {
			if followed := a.Router.Follow(w, r.Request, r.admit.machine.ID); followed != nil {
				return followed
			}
		}
		return err
	}
}

func here(*api, http.ResponseWriter, request) error { return nil }

func (a *api) toLeader(w http.ResponseWriter, r request) error {
	return a.Router.ToLeader(w, r.Request)
}

func (a *api) toWorker(w http.ResponseWriter, r request) error {
	return a.Router.ToWorker(w, r.Request)
}

func (a *api) toMachine(w http.ResponseWriter, r request) error {
	m := r.admit.machine
	err := a.Router.To(w, r.Request, m.Node)
	if state, _ := a.Router.StateOf(m); fault.KindOf(err) == fault.Unavailable && state == forward.Unreachable {
		if backup := a.Machines.BackupInWords(r.Context(), m); backup != "" {
			return fault.New(fault.Unavailable, "%v; %s", err, backup)
		}
	}
	return err
}

// describePatience is how long a machine's node gets to describe it.
const describePatience = 3 * time.Second

// toMachineOrRecord falls back on the database.
func (a *api) toMachineOrRecord(w http.ResponseWriter, r request) error {
	ctx, cancel := context.WithTimeout(r.Context(), describePatience)
	defer cancel()
	if err := a.Router.To(w, r.WithContext(ctx), r.admit.machine.Node); errors.Is(err, forward.ErrAnswered) {
		return err
	}
	return nil
}

func (a *api) toVolume(w http.ResponseWriter, r request) error {
	node, err := a.Router.NodeOfVolume(r.Context(), r.principal, r.PathValue("volume"))
	if err != nil {
		return err
	}
	return a.Router.To(w, r.Request, node)
}
