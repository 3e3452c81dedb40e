package sprites

import (
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
)

type serverDescription struct {
	Version         string `json:"version"`
	Isolation       string `json:"isolation"`
	IsolationReason string `json:"isolation_reason"`
	Accel           string `json:"accel,omitempty"`
	// Only the operator is told these.
	Node     string       `json:"node,omitempty"`
	Hardware hostHardware `json:"hardware,omitzero"`
}

type hostHardware struct {
	Processor      string `json:"processor"`
	CPUs           int    `json:"cpus"`
	MemoryBytes    int64  `json:"memory_bytes"`
	Hypervisor     bool   `json:"hypervisor"`
	Arch           string `json:"arch"`
	Kernel         string `json:"kernel"`
	Cgroup         int    `json:"cgroup"`
	PoolFilesystem string `json:"pool_filesystem"`
	PoolOnLoop     bool   `json:"pool_on_loop"`
}

func (a *api) health(w http.ResponseWriter, _ request) error {
	jsonapi.Write(w, http.StatusOK, struct {
		Status string `json:"status"`
	}{"ok"})
	return nil
}

func (a *api) serverInfo(w http.ResponseWriter, r request) error {
	host := a.Machines.Host()
	answer := serverDescription{Version: a.Version, Isolation: host.Isolation, IsolationReason: host.IsolationReason, Accel: host.Accel}
	if r.principal.May(auth.Operate) {
		answer.Node, answer.Hardware = a.Router.Name(), hostHardware(a.Hardware)
	}
	jsonapi.Write(w, http.StatusOK, answer)
	return nil
}
