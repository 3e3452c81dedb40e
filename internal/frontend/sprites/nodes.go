package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

// The lifetimes of a join token.
const (
	defaultJoinSeconds = 60 * 60
	maxJoinSeconds     = 7 * 24 * 60 * 60
)

// NodeConfig is what the node routes serve.
type NodeConfig struct {
	// Cluster is nil on a single host.
	Cluster *cluster.Cluster
}

func (a *api) nodeRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/nodes", auth.Operate, a.listNodes},
		{http.MethodPost, "/v1/nodes/tokens", auth.Operate, a.createJoinToken},
		{http.MethodDelete, "/v1/nodes/{node}", auth.Operate, a.removeNode},
	}
}

type nodeMessage struct {
	Name                 string    `json:"name"`
	Role                 string    `json:"role"`
	Region               string    `json:"region"`
	State                string    `json:"state"`
	Draining             bool      `json:"draining"`
	Leader               bool      `json:"leader"`
	Address              string    `json:"address"`
	FreeMemoryBytes      int64     `json:"free_memory_bytes"`
	FreeDiskBytes        int64     `json:"free_disk_bytes"`
	Boundaries           []string  `json:"boundaries"`
	Isolation            string    `json:"isolation"`
	Machines             int64     `json:"machines"`
	FailoverAfterSeconds float64   `json:"failover_after_seconds"`
	Version              string    `json:"version"`
	LastSeen             time.Time `json:"last_seen_at,omitzero"`
}

func toNodeMessage(m cluster.Member) nodeMessage {
	state := "down"
	switch {
	case m.Serving:
		state = "up"
	case m.Live:
		state = "restarting"
	case m.LastSeen.IsZero():
		state = "joined"
	}
	return nodeMessage{
		Name: m.Name, Role: string(m.Role), Region: m.Region, State: state, Draining: m.Draining, Leader: m.Leader, Address: m.Address,
		FreeMemoryBytes: m.FreeMemory, FreeDiskBytes: m.FreeDisk, Boundaries: orEmpty(m.Boundaries), Isolation: m.Isolation,
		Machines: m.Machines, FailoverAfterSeconds: m.FailoverAfter.Seconds(), Version: m.Version, LastSeen: m.LastSeen,
	}
}

func (a *api) listNodes(w http.ResponseWriter, r request) error {
	members, err := a.Nodes.Cluster.Members(r.Context())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Nodes []nodeMessage `json:"nodes"`
	}{jsonapi.Convert(members, toNodeMessage)})
	return nil
}

func (a *api) createJoinToken(w http.ResponseWriter, r request) error {
	body := struct {
		Seconds int64 `json:"expires_in_seconds"`
	}{defaultJoinSeconds}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if body.Seconds < 1 || body.Seconds > maxJoinSeconds {
		return fault.New(fault.Invalid, "a join token lasts from a second to 7 days")
	}
	token, expires, err := a.Nodes.Cluster.NewToken(r.Context(), time.Duration(body.Seconds)*time.Second)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	jsonapi.Write(w, http.StatusCreated, struct {
		Token   string    `json:"token"`
		Expires time.Time `json:"expires_at"`
	}{token.Text(), expires})
	return nil
}

func (a *api) removeNode(w http.ResponseWriter, r request) error {
	if err := a.Nodes.Cluster.Remove(r.Context(), r.PathValue("node")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
