package sprites

import (
	"context"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// PortConfig is what the API needs for published ports.
type PortConfig struct {
	Publisher Publisher
}

// Publisher listens on ports of the host that lead into machines.
type Publisher interface {
	// Publish chooses a free port if that of host is 0.
	Publish(ctx context.Context, ref machine.Ref, port int, host netip.AddrPort) (machine.PortStatus, error)
	// Revoke closes the open connections too.
	Revoke(ctx context.Context, ref machine.Ref, hostPort int) error
	List(ctx context.Context, ref machine.Ref) ([]machine.PortStatus, error)
}

func (a *api) portRoutes() []route {
	return []route{
		{http.MethodGet, one + "/proxy", auth.Exec, a.proxy},
		{http.MethodGet, one + "/ports", auth.Exec, a.listPorts},
		{http.MethodGet, one + "/ports/watch", auth.Exec, a.watchPorts},
		{http.MethodGet, one + "/ports/published", auth.Read, a.listPublished},
		{http.MethodPost, one + "/ports/published", auth.Expose, a.publishPort},
		{http.MethodDelete, one + "/ports/published/{host_port}", auth.Expose, a.revokePort},
	}
}

type openPort struct {
	Port    int    `json:"port"`
	Address string `json:"address"`
	PID     int    `json:"pid"`
}

func toOpenPort(p wire.Port) openPort { return openPort{Port: p.Port, Address: p.Address, PID: p.PID} }

func (a *api) listPorts(w http.ResponseWriter, r request) error {
	ports, err := a.openPorts(r)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Ports []openPort `json:"ports"`
	}{jsonapi.Convert(ports, toOpenPort)})
	return nil
}

// openPorts wakes the machine, but does not boot one to ask it.
func (a *api) openPorts(r request) ([]wire.Port, error) {
	if stopped, err := a.stopped(r); stopped || err != nil {
		return nil, err
	}
	return askGuest(a, r, (*guest.Client).Ports)
}

type publishedPort struct {
	Port        int       `json:"port"`
	HostAddress string    `json:"host_address"`
	HostPort    uint16    `json:"host_port"`
	Created     time.Time `json:"created_at"`
	Listening   bool      `json:"listening"`
	Error       string    `json:"error,omitempty"`
}

func toPublishedPort(p machine.PortStatus) publishedPort {
	return publishedPort{
		Port: p.Port, HostAddress: p.Host.Addr().String(), HostPort: p.Host.Port(),
		Created: p.Created, Listening: p.Listening, Error: guestText(p.Problem),
	}
}

func (a *api) listPublished(w http.ResponseWriter, r request) error {
	ports, err := a.Ports.Publisher.List(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Published []publishedPort `json:"published"`
	}{jsonapi.Convert(ports, toPublishedPort)})
	return nil
}

func (a *api) publishPort(w http.ResponseWriter, r request) error {
	var body struct {
		Port        int    `json:"port"`
		HostAddress string `json:"host_address"`
		HostPort    int    `json:"host_port"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if err := checkPort("port", body.Port); err != nil {
		return err
	}
	if err := checkPort("host_port", body.HostPort); err != nil && body.HostPort != 0 {
		return err
	}
	address, err := parseHostAddress(body.HostAddress)
	if err != nil {
		return err
	}
	if body.HostPort != 0 || address != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		if err := r.principal.Authorize(auth.Expose, auth.Target{Kind: auth.OnHost}); err != nil {
			return err
		}
	}
	published, err := a.Ports.Publisher.Publish(r.Context(), r.ref(), body.Port, netip.AddrPortFrom(address, uint16(body.HostPort)))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, toPublishedPort(published))
	return nil
}

func checkPort(field string, port int) error {
	if port < 1 || port > math.MaxUint16 {
		return fault.New(fault.Invalid, "%s must be a number from 1 to %d", field, math.MaxUint16)
	}
	return nil
}

// parseHostAddress defaults to loopback, since a published port has no authentication.
func parseHostAddress(text string) (netip.Addr, error) {
	if text == "" || text == "localhost" {
		text = "127.0.0.1"
	}
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" || address.IsMulticast() {
		return address, fault.New(fault.Invalid, "host_address must be an IP address of the host, or 0.0.0.0 for all, not %.60q", text)
	}
	return address.Unmap(), nil
}

func (a *api) revokePort(w http.ResponseWriter, r request) error {
	hostPort, _ := strconv.Atoi(r.PathValue("host_port")) // what is no number is out of range
	if err := checkPort("the host's port", hostPort); err != nil {
		return err
	}
	if err := a.Ports.Publisher.Revoke(r.Context(), r.ref(), hostPort); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
