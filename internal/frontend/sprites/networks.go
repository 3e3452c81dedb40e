package sprites

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) networkRoutes() []route {
	return []route{
		{http.MethodPost, "/v1/networks", auth.Admin, a.createNetwork},
		{http.MethodGet, "/v1/networks", auth.Read, a.listNetworks},
		{http.MethodDelete, "/v1/networks/{network}", auth.Admin, a.deleteNetwork},
		{http.MethodPut, one + "/networks/{network}", auth.Policy, a.joinNetwork},
		{http.MethodDelete, one + "/networks/{network}", auth.Policy, a.leaveNetwork},
	}
}

type privateNetwork struct {
	Name    string          `json:"name"`
	Created time.Time       `json:"created_at"`
	Members []networkMember `json:"members"`
}

type networkMember struct {
	Machine string     `json:"machine"`
	Address netip.Addr `json:"address"`
}

func toNetwork(n machine.Network) privateNetwork {
	members := jsonapi.Convert(n.Members, func(m machine.NetworkMember) networkMember { return networkMember{m.Name, m.Address} })
	return privateNetwork{Name: n.Name, Created: n.Created, Members: members}
}

// mayJoin decides whether a machine may be put on networks. It would reach machines
// whatever their names and labels, and they it.
func (r request) mayJoin(networks []string) error {
	if len(networks) == 0 {
		return nil
	}
	return r.principal.Authorize(auth.Policy, auth.Target{Kind: auth.OnShared})
}

func (a *api) createNetwork(w http.ResponseWriter, r request) error {
	var body struct {
		Name string `json:"name"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	r.about(body.Name)
	n, err := a.Machines.CreateNetwork(r.Context(), machine.Ref{Org: r.principal.Org, Name: body.Name})
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, toNetwork(n))
	return nil
}

func (a *api) listNetworks(w http.ResponseWriter, r request) error {
	networks, err := a.Machines.Networks(r.Context(), r.principal.Org)
	if err != nil {
		return err
	}
	for i, n := range networks {
		networks[i].Members = slices.DeleteFunc(n.Members, func(m machine.NetworkMember) bool { return !r.principal.Sees(m.Name, m.Labels) })
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Networks []privateNetwork `json:"networks"`
	}{jsonapi.Convert(networks, toNetwork)})
	return nil
}

func (a *api) deleteNetwork(w http.ResponseWriter, r request) error {
	if err := a.Machines.DeleteNetwork(r.Context(), machine.Ref{Org: r.principal.Org, Name: r.PathValue("network")}); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) joinNetwork(w http.ResponseWriter, r request) error {
	if err := r.mayJoin([]string{r.PathValue("network")}); err != nil {
		return err
	}
	return a.answerMachine(func(ctx context.Context, ref machine.Ref) (machine.Info, error) {
		return a.Machines.JoinNetwork(ctx, ref, r.PathValue("network"))
	})(w, r)
}

func (a *api) leaveNetwork(w http.ResponseWriter, r request) error {
	return a.answerMachine(func(ctx context.Context, ref machine.Ref) (machine.Info, error) {
		return a.Machines.LeaveNetwork(ctx, ref, r.PathValue("network"))
	})(w, r)
}
