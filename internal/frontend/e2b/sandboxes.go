package e2b

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

const (
	// envdVersion is the least that the SDKs use all of their features with.
	envdVersion = "0.6.4"
	// clientID is a key that E2B no longer uses, and its Python SDK still requires.
	clientID = "roost"

	// The timeouts of requests that name none.
	defaultTimeout      = 300 * time.Second
	olderDefaultTimeout = 15 * time.Second
)

// oneSandbox is the path of a sandbox.
const oneSandbox = "/sandboxes/{sandbox}"

func (a *api) sandboxRoutes() []route {
	return []route{
		{pattern: "POST /sandboxes", action: auth.Create, operation: "sandbox.create", handle: a.createSandbox(olderDefaultTimeout), place: a.toNewSandbox},
		{pattern: "POST /v2/sandboxes", action: auth.Create, operation: "sandbox.create", handle: a.createSandbox(defaultTimeout), place: a.toNewSandbox},
		{pattern: "DELETE " + oneSandbox, action: auth.Destroy, operation: "sandbox.kill", handle: a.killSandbox},
		{pattern: "POST " + oneSandbox + "/connect", action: auth.Exec, operation: "sandbox.connect", handle: a.connectSandbox},
		{pattern: "POST /v2" + oneSandbox + "/connect", action: auth.Exec, operation: "sandbox.connect", handle: a.connectSandbox},
		{pattern: "POST " + oneSandbox + "/resume", action: auth.Exec, operation: "sandbox.connect", handle: a.resumeSandbox},
		{pattern: "POST " + oneSandbox + "/timeout", action: auth.Lifecycle, operation: "sandbox.set_timeout", handle: a.setTimeout},
		{pattern: "POST " + oneSandbox + "/refreshes", action: auth.Lifecycle, operation: "sandbox.set_timeout", handle: a.refreshSandbox},
		{pattern: "POST " + oneSandbox + "/pause", action: auth.Lifecycle, operation: "sandbox.pause", handle: a.pauseSandbox},
		{pattern: "POST " + oneSandbox + "/fork", action: auth.Create, operation: "sandbox.fork", handle: a.forkSandbox},

		{pattern: "GET " + oneSandbox, action: auth.Read, operation: "sandbox.get", handle: a.getSandbox},
		{pattern: "GET /sandboxes", action: auth.Read, operation: "sandbox.list", handle: a.listRunning},
		{pattern: "GET /v2/sandboxes", action: auth.Read, operation: "sandbox.list", handle: a.listSandboxes},
		{pattern: "GET " + oneSandbox + "/metrics", action: auth.Read, operation: "sandbox.metrics", handle: a.getMetrics},
		{pattern: "GET /sandboxes/metrics", action: auth.Read, operation: "sandbox.metrics", handle: a.getLatestMetrics},
		{pattern: "GET " + oneSandbox + "/logs", action: auth.Read, operation: "sandbox.logs", handle: a.getOlderLogs},
		{pattern: "GET /v2" + oneSandbox + "/logs", action: auth.Read, operation: "sandbox.logs", handle: a.getLogs},
		{pattern: "GET /teams", action: auth.Identify, operation: "org.get", handle: a.listTeams},
	}
}

// access is what a client needs to reach a sandbox.
type access struct {
	SandboxID    string `json:"sandboxID"`
	TemplateID   string `json:"templateID"`
	Alias        string `json:"alias,omitempty"`
	ClientID     string `json:"clientID"`
	EnvdVersion  string `json:"envdVersion"`
	EnvdToken    string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
	Domain       string `json:"domain"`
}

func (a *api) accessTo(p auth.Principal, s sandbox.Sandbox) (access, error) {
	envd, envdErr := a.Sandboxes.Token(sandbox.EnvdToken, s, p)
	traffic, trafficErr := a.Sandboxes.Token(sandbox.TrafficToken, s, p)
	return access{
		SandboxID: s.SandboxID(), TemplateID: s.Sandbox.Template, Alias: s.Sandbox.Alias, ClientID: clientID,
		EnvdVersion: envdVersion, EnvdToken: envd, TrafficToken: traffic, Domain: a.Domain,
	}, cmp.Or(envdErr, trafficErr)
}

func (a *api) answerAccess(w http.ResponseWriter, r request, status int, s sandbox.Sandbox) error {
	answer, err := a.accessTo(r.principal, s)
	if err == nil {
		jsonapi.Write(w, status, answer)
	}
	return err
}

// timeout checks a number of seconds, of which there must be least, and audits it.
func (r request) timeout(seconds *int64, least int64, otherwise time.Duration) (time.Duration, error) {
	timeout, most := otherwise, int64(sandbox.MaxTimeout/time.Second)
	if seconds != nil {
		if *seconds < least || *seconds > most {
			return 0, fault.New(fault.Invalid, "the timeout must be from %d to %d seconds, not %d; "+
				"for a sandbox that is never killed, set lifecycle.onTimeout to pause", least, most, *seconds)
		}
		timeout = time.Duration(*seconds) * time.Second
	}
	r.note("timeout", timeout.String())
	return timeout, nil
}

func (a *api) killSandbox(w http.ResponseWriter, r request) error {
	return noContent(w, a.Sandboxes.Kill(r.Context(), r.sandbox))
}

func (a *api) connectSandbox(w http.ResponseWriter, r request) error {
	return a.connect(w, r, defaultTimeout, http.StatusOK)
}

// resumeSandbox is what connect has replaced. Its callers read a 409 as "running already".
func (a *api) resumeSandbox(w http.ResponseWriter, r request) error {
	if !r.sandbox.Paused() {
		return fault.New(fault.Conflict, "sandbox %s is already running", r.sandbox.SandboxID())
	}
	return a.connect(w, r, olderDefaultTimeout, http.StatusCreated)
}

func (a *api) connect(w http.ResponseWriter, r request, usual time.Duration, status int) error {
	var body struct {
		Timeout *int64 `json:"timeout"`
		Memory  *bool  `json:"memory"`
		// AutoPause is of the older resume.
		AutoPause bool `json:"autoPause"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	timeout, err := r.timeout(body.Timeout, 1, usual)
	if err != nil {
		return err
	}
	s, resumed, err := a.Sandboxes.Connect(r.Context(), r.principal, r.sandbox, sandbox.ConnectOptions{
		Timeout: timeout, DiskOnly: !unlessFalse(body.Memory), AutoPause: body.AutoPause,
	})
	if err != nil {
		return err
	}
	if resumed {
		status = http.StatusCreated
		r.note("resumed", "true")
	}
	return a.answerAccess(w, r, status, s)
}

func (a *api) setTimeout(w http.ResponseWriter, r request) error {
	var body struct {
		Timeout *int64 `json:"timeout"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	if body.Timeout == nil {
		return fault.New(fault.Invalid, "timeout is missing; give it in seconds from now")
	}
	timeout, err := r.timeout(body.Timeout, 0, 0)
	if err != nil {
		return err
	}
	return noContent(w, a.Sandboxes.SetTimeout(r.Context(), r.principal, r.sandbox, timeout))
}

func (a *api) refreshSandbox(w http.ResponseWriter, r request) error {
	var body struct {
		Duration *int64 `json:"duration"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	timeout, err := r.timeout(body.Duration, 0, olderDefaultTimeout)
	if err != nil {
		return err
	}
	return noContent(w, a.Sandboxes.Extend(r.Context(), r.sandbox, max(timeout, olderDefaultTimeout)))
}

func (a *api) pauseSandbox(w http.ResponseWriter, r request) error {
	var body struct {
		Memory *bool `json:"memory"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	r.note("memory", strconv.FormatBool(unlessFalse(body.Memory)))
	return noContent(w, pauseFailure(r.sandbox.SandboxID(), a.Sandboxes.Pause(r.Context(), r.sandbox, unlessFalse(body.Memory))))
}

// pauseFailure keeps 409 for a sandbox that is paused already, since that is what the SDKs
// take any 409 for, and they raise no error.
func pauseFailure(id string, err error) error {
	switch {
	case machine.IsHeld(err):
		return fault.New(fault.Conflict, "sandbox %s is already paused", id)
	case statusByKind[fault.KindOf(err)] == http.StatusConflict:
		return fault.New(fault.Invalid, "%v", err)
	}
	return err
}
