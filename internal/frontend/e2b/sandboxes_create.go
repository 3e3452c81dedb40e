package e2b

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

const maxForks = 20

// newSandbox leaves out secure: every sandbox needs its token, and the SDKs send it
// whenever they are given one.
type newSandbox struct {
	TemplateID      string            `json:"templateID"`
	Timeout         *int64            `json:"timeout"`
	Metadata        map[string]string `json:"metadata"`
	EnvVars         map[string]string `json:"envVars"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	AllowInternetAccess *bool           `json:"allow_internet_access"`
	Network             json.RawMessage `json:"network"`
	VolumeMounts        []volumeMount   `json:"volumeMounts"`

	MCP *struct{} `json:"mcp"`
	IAM struct {
		Tokens map[string]struct{} `json:"tokens"`
	} `json:"iam"`
}

func (a *api) createSandbox(usual time.Duration) handler {
	return func(w http.ResponseWriter, r request) error {
		var body newSandbox
		if err := jsonapi.Read(r.Request, &body); err != nil {
			return err
		}
		o, err := a.optionsOf(r, body, usual)
		if err != nil {
			return err
		}
		s, err := a.Sandboxes.Create(r.Context(), r.principal, o)
		if err != nil {
			return err
		}
		r.aboutMachine(s.Name)
		return a.answerAccess(w, r, http.StatusCreated, s)
	}
}

func (a *api) optionsOf(r request, body newSandbox, usual time.Duration) (o machine.Options, _ error) {
	r.note("template", body.TemplateID)
	switch {
	case body.MCP != nil:
		return o, fault.New(fault.Invalid, "roost has no MCP gateway; leave out mcp, and start your MCP server with commands.run")
	case len(body.IAM.Tokens) > 0:
		return o, fault.New(fault.Invalid, "roost issues no workload identity tokens; leave out iam, and inject a secret with network.rules")
	case body.TemplateID == "":
		return o, fault.New(fault.Invalid, `templateID is missing; the default template is "base"`)
	}
	timeout, err := r.timeout(body.Timeout, 1, usual)
	if err != nil {
		return o, err
	}
	o = machine.Options{Env: body.EnvVars, Sandbox: &machine.Sandbox{
		Metadata: body.Metadata, Timeout: timeout, AutoResume: body.AutoResume.Enabled,
		AutoPause: body.AutoPause, AutoPauseDiskOnly: body.AutoPause && !unlessFalse(body.AutoPauseMemory),
	}}
	if err := a.resolveTemplate(r, body.TemplateID, &o); err != nil {
		return o, err
	}
	if err := a.applyNetwork(r, body.AllowInternetAccess, body.Network, &o); err != nil {
		return o, err
	}
	err = a.applyMounts(r, body.VolumeMounts, &o)
	return o, err
}

// forkResult has one of its fields.
type forkResult struct {
	Sandbox *access    `json:"sandbox,omitempty"`
	Error   *errorBody `json:"error,omitempty"`
}

func (a *api) forkSandbox(w http.ResponseWriter, r request) error {
	body := struct {
		Timeout *int64 `json:"timeout"`
		Count   int    `json:"count"`
	}{Count: 1}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	if body.Count < 1 || body.Count > maxForks {
		return fault.New(fault.Invalid, "count must be from 1 to %d, not %d", maxForks, body.Count)
	}
	timeout, err := r.timeout(body.Timeout, 1, olderDefaultTimeout)
	if err != nil {
		return err
	}
	copies, refusal := a.Sandboxes.Fork(r.Context(), r.principal, r.sandbox, body.Count, timeout)
	if len(copies) == 0 {
		return refusal
	}
	var results []forkResult
	for _, s := range copies {
		answer, err := a.accessTo(r.principal, s)
		if err != nil {
			return err
		}
		results = append(results, forkResult{Sandbox: &answer})
	}
	if refusal != nil {
		results = append(results, slices.Repeat([]forkResult{{Error: new(a.explain(r.Request, refusal).body())}}, body.Count-len(copies))...)
	}
	names, _ := json.Marshal(jsonapi.Convert(copies, func(s sandbox.Sandbox) string { return s.Name })) // of strings
	r.note("names", string(names))
	jsonapi.Write(w, http.StatusCreated, results)
	return nil
}
