package sprites

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

const (
	defaultServiceFollow = 5 * time.Second
	// followForever is as good as no limit, and leaves room to add to it.
	followForever = time.Duration(math.MaxInt64 / 2)
)

func (a *api) serviceRoutes() []route {
	const all, named = one + "/services", one + "/services/{service}"
	return []route{
		{http.MethodGet, all, auth.Exec, a.listServices},
		{http.MethodPost, all + "/signal", auth.Exec, a.signalService},
		{http.MethodGet, named, auth.Exec, a.getService},
		{http.MethodPut, named, auth.Exec, a.putService},
		{http.MethodDelete, named, auth.Exec, a.deleteService},
		{http.MethodPost, named + "/start", auth.Exec, a.startService((*guest.Client).StartService)},
		{http.MethodPost, named + "/restart", auth.Exec, a.startService((*guest.Client).RestartService)},
		{http.MethodPost, named + "/stop", auth.Exec, a.stopService},
		{http.MethodGet, named + "/logs", auth.Exec, a.serviceLogs},
	}
}

type serviceDefinition struct {
	Cmd      string            `json:"cmd"`
	Args     []string          `json:"args"`
	Env      map[string]string `json:"env,omitempty"`
	Dir      string            `json:"dir,omitempty"`
	Needs    []string          `json:"needs"`
	HTTPPort int               `json:"http_port,omitempty"`
}

type service struct {
	Name string `json:"name"`
	serviceDefinition
	State serviceState `json:"state"`
}

type serviceState struct {
	Name          string             `json:"name"`
	Status        wire.ServiceStatus `json:"status"`
	PID           int                `json:"pid,omitempty"`
	StartedAt     time.Time          `json:"started_at,omitzero"`
	Error         string             `json:"error,omitempty"`
	RestartCount  int                `json:"restart_count"`
	NextRestartAt time.Time          `json:"next_restart_at,omitzero"`
}

func toService(s wire.Service) service {
	d := serviceDefinition(s.Definition)
	d.Args, d.Needs = orEmpty(d.Args), orEmpty(d.Needs)
	return service{Name: s.Name, serviceDefinition: d, State: serviceState{
		Name:          s.Name,
		Status:        s.State.Status,
		PID:           s.State.PID,
		StartedAt:     guestTime(s.State.Started),
		Error:         guestText(s.State.Error),
		RestartCount:  s.State.Restarts,
		NextRestartAt: guestTime(s.State.NextRestart),
	}}
}

// serviceError makes a 404 of a missing service, and of nothing else in a guest.
func serviceError(r request, err error) error {
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeNoService {
		return fault.New(fault.NotFound, "%s in machine %q", guestText(e.Message), r.ref().Name)
	}
	return err
}

// askServices wakes the machine for one question.
func (a *api) askServices(r request, ask func(context.Context, *guest.Client) error) error {
	lease, err := a.use(r)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	return serviceError(r, ask(ctx, lease.Guest()))
}

func (a *api) listServices(w http.ResponseWriter, r request) error {
	return a.askServices(r, func(ctx context.Context, g *guest.Client) error {
		all, err := g.Services(ctx)
		if err == nil {
			jsonapi.Write(w, http.StatusOK, jsonapi.Convert(all, toService)) // the Go SDK takes only a bare array
		}
		return err
	})
}

func (a *api) getService(w http.ResponseWriter, r request) error {
	return a.askServices(r, func(ctx context.Context, g *guest.Client) error {
		s, err := g.Service(ctx, r.PathValue("service"))
		if err == nil {
			jsonapi.Write(w, http.StatusOK, toService(s))
		}
		return err
	})
}

func (a *api) deleteService(w http.ResponseWriter, r request) error {
	err := a.askServices(r, func(ctx context.Context, g *guest.Client) error {
		return g.DeleteService(ctx, r.PathValue("service"))
	})
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (a *api) signalService(w http.ResponseWriter, r request) error {
	var body struct {
		Name   string `json:"name"`
		Signal string `json:"signal"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if body.Name == "" || body.Signal == "" {
		return fault.New(fault.Invalid, `the body must name a service and a signal, as in {"name": "web", "signal": "HUP"}`)
	}
	err := a.askServices(r, func(ctx context.Context, g *guest.Client) error {
		return g.SignalService(ctx, body.Name, body.Signal)
	})
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (a *api) putService(w http.ResponseWriter, r request) error {
	var body struct {
		serviceDefinition
		OldHTTPPort int `json:"httpPort"` // as early JS SDKs send it
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	body.HTTPPort = cmp.Or(body.HTTPPort, body.OldHTTPPort)
	return a.startService(func(g *guest.Client, ctx context.Context, name string, follow time.Duration) (*guest.ServiceFeed, error) {
		return g.PutService(ctx, name, wire.ServiceDefinition(body.serviceDefinition), follow)
	})(w, r)
}

func (a *api) startService(start feedOpener) handler {
	return func(w http.ResponseWriter, r request) error {
		p := jsonapi.ParseParams(r.URL.RawQuery)
		follow := min(p.Duration("duration", defaultServiceFollow), followForever)
		if p.Err != nil {
			return p.Err
		}
		return a.streamService(w, r, serviceStream{open: start, span: follow})
	}
}

func (a *api) stopService(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	grace := p.Duration("timeout", defaultKillTimeout)
	if grace > maxKillTimeout {
		p.Fail("timeout must be from 0 to %s", maxKillTimeout)
	}
	if p.Err != nil {
		return p.Err
	}
	return a.streamService(w, r, serviceStream{open: (*guest.Client).StopService, span: grace})
}

func (a *api) serviceLogs(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	follow := min(p.Duration("duration", 0), followForever)
	if p.Flag("follow", false) {
		follow = followForever
	}
	var lines *int
	if p.Get("lines") != "" {
		lines = new(int(p.Count("lines", math.MaxInt32)))
	}
	if p.Err != nil {
		return p.Err
	}
	open := func(g *guest.Client, ctx context.Context, name string, follow time.Duration) (*guest.ServiceFeed, error) {
		return g.ServiceLogs(ctx, name, lines, follow)
	}
	return a.streamService(w, r, serviceStream{open: open, span: follow, attached: follow > 0})
}
