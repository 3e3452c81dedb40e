package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/frontend/ssh"
)

// sshDoor is where SSH clients come in. It is open before they are served, so that the
// API can tell where it is.
type sshDoor struct {
	listener net.Listener // nil while SSH is off
	hostKey  gossh.Signer // nil if no other node can send clients either
	timeout  time.Duration
}

// openSSH listens for SSH, and tells api where. plain is the API's own listener.
func openSSH(s config.Settings, plain *listener, api *sprites.Config) (*sshDoor, error) {
	l, err := listenForSSH(s.SSH.Listen, plain, api.Log)
	if err != nil {
		return nil, err
	}
	d := &sshDoor{listener: l, timeout: s.SSH.Timeout}
	if l == nil && api.Nodes.Cluster == nil {
		return d, nil
	}
	key, made, err := ssh.LoadHostKey(s.Data.SSHHostKey())
	if err != nil {
		d.close()
		return nil, err
	}
	if d.hostKey = key; made {
		api.Log.Info("made a new SSH host key", "file", s.Data.SSHHostKey())
	}
	if l != nil {
		api.Log.Info("listening for SSH on "+l.Addr().String(), "host_key", gossh.FingerprintSHA256(key.PublicKey()))
		api.SSH = sshEndpoint(s, l.Addr().(*net.TCPAddr))
		api.SSH.HostKey = key.PublicKey()
	}
	api.SSH.Share(api.Router)
	return d, nil
}

// listenForSSH returns nil if SSH is off. Only an address that was asked for must be free.
func listenForSSH(address string, plain *listener, log *slog.Logger) (net.Listener, error) {
	auto := address == config.Auto
	if address == config.Off {
		return nil, nil
	} else if auto {
		beside := *plain.address()
		beside.Port = config.DefaultSSHPort
		address = beside.String()
	}
	l, err := net.Listen("tcp", address)
	if err != nil && auto {
		// A port of chance would differ at each start, and break clients' config and known hosts.
		log.Warn("SSH is off; choose a free address for it with --ssh-listen", "error", err)
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w; stop what uses that address, or choose another with --ssh-listen", err)
	}
	return l, nil
}

// sshEndpoint is what clients are told of a listener. The domain need not lead to one
// that has an address of its own, such as loopback behind a proxy.
func sshEndpoint(s config.Settings, at *net.TCPAddr) sprites.SSHConfig {
	host := s.Domain.Name
	if !at.IP.IsUnspecified() {
		host = at.IP.String()
	}
	return sprites.SSHConfig{Host: cmp.Or(s.SSH.Host, host), Port: cmp.Or(s.SSH.Port, at.Port)}
}

// serve lets clients in until stop. commands answers the user name roost.
func (d *sshDoor) serve(api sprites.Config, commands func(context.Context, ssh.Command) int) (stop func()) {
	if d.hostKey == nil {
		return func() {}
	}
	return ssh.Start(d.listener, ssh.Config{
		HostKey: d.hostKey, Keys: api.Tokens, Guard: api.Guard, Machines: api.Machines, Commands: commands,
		Cluster: api.Nodes.Cluster, Router: api.Router,
		Journal: api.Journal.Records, Arguments: api.Journal.Arguments, Timeout: d.timeout, Log: api.Log,
	}).Close
}

func (d *sshDoor) close() {
	if d.listener != nil {
		d.listener.Close()
	}
}
