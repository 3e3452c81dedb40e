package sprites

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/network/egress"
)

func (a *api) egressRoutes() []route {
	const own, fallback = one + "/policy/network", "/v1/policy/network"
	return []route{
		{http.MethodGet, own, auth.Read, a.getNetworkPolicy},
		{http.MethodPost, own, auth.Policy, a.changeNetworkPolicy},
		{http.MethodPatch, own, auth.Policy, a.changeNetworkPolicy},
		{http.MethodDelete, own, auth.Policy, a.changeNetworkPolicy},
		{http.MethodGet, one + "/egress", auth.Read, a.getEgress},

		{http.MethodGet, fallback, auth.Read, a.getNetworkPolicy},
		{http.MethodPost, fallback, auth.Admin, a.changeNetworkPolicy},
		{http.MethodPatch, fallback, auth.Admin, a.changeNetworkPolicy},
		{http.MethodDelete, fallback, auth.Admin, a.changeNetworkPolicy},
	}
}

type explainedPolicy struct {
	egress.Document
	Source   string `json:"source"`
	Included struct {
		Image   []egress.Rule `json:"image,omitempty"`
		BuiltIn []egress.Rule `json:"builtin,omitempty"`
	} `json:"included,omitzero"`
}

func explainPolicy(p machine.EgressPolicy) explainedPolicy {
	e := explainedPolicy{Document: p.Document(), Source: p.Source}
	e.Included.Image, e.Included.BuiltIn = p.Included()
	return e
}

func (a *api) getNetworkPolicy(w http.ResponseWriter, r request) (err error) {
	query := jsonapi.ParseParams(r.URL.RawQuery)
	explain := query.Flag("explain", false)
	if query.Err != nil {
		return query.Err
	}
	var policy machine.EgressPolicy
	if r.ref().Name == "" {
		policy = a.Machines.DefaultEgress(r.principal.Org)
	} else if policy, err = a.Machines.Egress(r.Context(), r.ref()); err != nil {
		return err
	}
	if explain {
		jsonapi.Write(w, http.StatusOK, explainPolicy(policy))
	} else {
		jsonapi.Write(w, http.StatusOK, policy.Document()) // an SDK's user sends back what they get
	}
	return nil
}

func (a *api) changeNetworkPolicy(w http.ResponseWriter, r request) error {
	change, err := readEgressChange(r)
	if err != nil {
		return err
	}
	var before *egress.Policy
	noting := func(inForce *egress.Policy) (*egress.Policy, error) {
		before = inForce
		return change(inForce)
	}
	var after machine.EgressPolicy
	if r.ref().Name == "" {
		after, err = a.Machines.ChangeDefaultEgress(r.Context(), r.principal.Org, noting)
	} else {
		after, err = a.Machines.ChangeEgress(r.Context(), r.ref(), noting)
	}
	if err != nil {
		return err
	}
	r.notePolicy(before, after.Policy)
	if r.Method == http.MethodPatch {
		jsonapi.Write(w, http.StatusOK, explainPolicy(after))
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

func readEgressChange(r request) (machine.EgressChange, error) {
	if r.Method == http.MethodDelete {
		return func(*egress.Policy) (*egress.Policy, error) { return nil, nil }, nil
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, egress.MaxBytes+1))
	if err != nil {
		return nil, jsonapi.ErrBodyCut
	}
	if r.Method == http.MethodPatch {
		edit, err := egress.ParseEdit(body)
		return func(inForce *egress.Policy) (*egress.Policy, error) { return inForce.Apply(edit) }, err
	}
	policy, err := egress.Parse(body)
	return func(*egress.Policy) (*egress.Policy, error) { return policy, nil }, err
}

// firstPolicy reads the policy that a new machine is to have, if any.
func (r request) firstPolicy(text json.RawMessage) (*egress.Policy, error) {
	if len(text) == 0 || string(text) == "null" {
		return nil, nil
	}
	if err := r.principal.Authorize(auth.Policy, auth.Target{}); err != nil {
		return nil, err
	}
	policy, err := egress.Parse(text)
	if err == nil {
		r.notePolicy(egress.Open, policy)
	}
	return policy, err
}

// notePolicy tells the audit log which rules came and went.
func (r request) notePolicy(before, after *egress.Policy) {
	r.note("rules", strconv.Itoa(len(after.Document().Rules)))
	for key, rules := range map[string][]string{"added": after.Beyond(before), "removed": before.Beyond(after)} {
		if len(rules) > 0 {
			r.note(key, strings.Join(rules, ", "))
		}
	}
}

type egressRecord struct {
	egress.Record
	Outcome string `json:"outcome"`
	Message string `json:"message,omitempty"`
}

func (a *api) getEgress(w http.ResponseWriter, r request) error {
	report, err := a.Machines.EgressReport(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Records []egressRecord `json:"records"`
		Dropped int64          `json:"dropped"`
	}{jsonapi.Convert(report.Records, toEgressRecord), report.Dropped})
	return nil
}

func toEgressRecord(record egress.Record) egressRecord {
	record.First, record.Last = record.First.UTC(), record.Last.UTC()
	if record.Reason == "" {
		return egressRecord{Record: record, Outcome: "reached"}
	}
	return egressRecord{record, "refused", record.Reason.Explain()}
}
