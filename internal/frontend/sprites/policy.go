package sprites

import (
	"encoding/json"
	"math"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) policyRoutes() []route {
	const privileges, resources = one + "/policy/privileges", one + "/policy/resources"
	return []route{
		{http.MethodGet, privileges, auth.Read, a.getPrivileges},
		{http.MethodPost, privileges, auth.Policy, a.setPrivileges},
		{http.MethodDelete, privileges, auth.Policy, a.setPrivileges},
		{http.MethodGet, resources, auth.Read, a.getResources},
		{http.MethodPost, resources, auth.Policy, a.setResources},
		{http.MethodDelete, resources, auth.Policy, a.setResources},
	}
}

type privilegesPolicy struct {
	Profile         string   `json:"profile,omitempty"`
	Devices         []string `json:"devices,omitempty"`
	NoNewPrivileges bool     `json:"noNewPrivileges,omitempty"`
}

type resourcesPolicy struct {
	Memory *memoryPolicy `json:"memory,omitempty"`
}

type memoryPolicy struct {
	LimitMB   int64 `json:"limit_mb"`
	Autoscale bool  `json:"autoscale"`
}

// readPolicy leaves the policy empty for a DELETE. It refuses a field that it does
// not know, since a misspelt restriction would otherwise pass for one in force.
func readPolicy(r request, policy any) error {
	if r.Method == http.MethodDelete {
		return nil
	}
	var body json.RawMessage
	if err := readJSON(r, &body); err != nil {
		return err
	} else if len(body) == 0 || string(body) == "null" {
		return fault.New(fault.Invalid, "the body must be the policy, as a JSON object; to lift a policy, use DELETE")
	}
	return decodeExactly(body, policy, "the policy", "docs/policies.md")
}

func (a *api) getPrivileges(w http.ResponseWriter, r request) error {
	info, err := a.Machines.Get(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, privilegesPolicy(info.Privileges))
	return nil
}

func (a *api) setPrivileges(w http.ResponseWriter, r request) error {
	var policy privilegesPolicy
	if err := readPolicy(r, &policy); err != nil {
		return err
	}
	r.noteChange(privilegesPolicy(r.admit.machine.Privileges), policy)
	if _, err := a.Machines.SetPrivileges(r.Context(), r.ref(), machine.Privileges(policy)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) getResources(w http.ResponseWriter, r request) error {
	info, err := a.Machines.Get(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toResourcesPolicy(info.Resources))
	return nil
}

func toResourcesPolicy(limit machine.Resources) (policy resourcesPolicy) {
	if limit.MemoryBytes > 0 {
		policy.Memory = &memoryPolicy{LimitMB: limit.MemoryBytes / mebibyte, Autoscale: limit.Autoscale}
	}
	return policy
}

func (a *api) setResources(w http.ResponseWriter, r request) error {
	var policy resourcesPolicy
	if err := readPolicy(r, &policy); err != nil {
		return err
	}
	var resources machine.Resources
	if memory := policy.Memory; memory != nil {
		if memory.LimitMB <= 0 || memory.LimitMB > math.MaxInt64/mebibyte {
			return fault.New(fault.Invalid, "memory.limit_mb cannot be %d; give a number of MiB, or lift the policy with DELETE", memory.LimitMB)
		}
		resources = machine.Resources{MemoryBytes: memory.LimitMB * mebibyte, Autoscale: memory.Autoscale}
	}
	r.noteChange(toResourcesPolicy(r.admit.machine.Resources), policy)
	if _, err := a.Machines.SetResources(r.Context(), r.ref(), resources); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
