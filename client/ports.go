package client

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"
)

// Port is a TCP port that something in a machine listens on.
type Port struct {
	Port int `json:"port"`
	// Address is the one that it is bound to, such as 0.0.0.0 or ::1.
	Address string `json:"address"`
	// PID is a process that holds the socket, or 0 if none was found.
	PID int `json:"pid"`
}

// Ports lists the machine's open ports, once for each address that they are bound
// to. It wakes a sleeping machine, but does not boot a stopped one.
func (m *Machine) Ports(ctx context.Context) ([]Port, error) {
	type answer struct {
		Ports []Port `json:"ports"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/ports")})
	return a.Ports, err
}

// PublishedPort is a port of the server's host that leads into a machine.
type PublishedPort struct {
	Port        int       `json:"port"` // in the machine
	HostAddress string    `json:"host_address"`
	HostPort    int       `json:"host_port"`
	Created     time.Time `json:"created_at"`
	// Listening is unset while the server cannot have the host's port.
	Listening bool `json:"listening"`
	// Error says why that is, or why the last connection failed.
	Error string `json:"error,omitempty"`
}

// Host returns the address and port on the host, in the form that [net.Dial] takes.
func (p PublishedPort) Host() string {
	return net.JoinHostPort(p.HostAddress, strconv.Itoa(p.HostPort))
}

// PublishOptions says where on the host a port is published.
type PublishOptions struct {
	// HostAddress defaults to 127.0.0.1.
	HostAddress string `json:"host_address,omitempty"`
	// HostPort defaults to a free one.
	HostPort int `json:"host_port,omitempty"`
}

// PublishPort makes a port of the server's host lead to one of the machine's, until
// it is revoked. Whoever can connect to it wakes the machine, and needs no token.
func (m *Machine) PublishPort(ctx context.Context, port int, options PublishOptions) (PublishedPort, error) {
	body := struct {
		Port int `json:"port"`
		PublishOptions
	}{port, options}
	return fetch[PublishedPort](ctx, m.client, request{method: http.MethodPost, path: m.path("/ports/published"), json: body})
}

// PublishedPorts lists the machine's published ports, without waking it.
func (m *Machine) PublishedPorts(ctx context.Context) ([]PublishedPort, error) {
	type answer struct {
		Published []PublishedPort `json:"published"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/ports/published")})
	return a.Published, err
}

// RevokePort closes a published port, given by the host's number for it, and resets
// its open connections.
func (m *Machine) RevokePort(ctx context.Context, hostPort int) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.path("/ports/published/" + strconv.Itoa(hostPort))})
}
