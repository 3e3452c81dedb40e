package server

import (
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/testnet"
)

func TestOnlyAnSSHAddressThatWasAskedForMustBeFree(t *testing.T) {
	network := testnet.New(t)
	plain := &listener{at: network.Listen("127.0.0.2:7700").Addr().(*net.TCPAddr)}
	open := func(address string) (api sprites.Config, said string, err error) {
		var log strings.Builder
		api.Log = slog.New(slog.NewTextHandler(&log, nil))
		s := config.Settings{Data: datadir.Dir(t.TempDir()), SSH: config.SSH{Listen: address}}
		err = network.Do(func() error {
			door, err := openSSH(s, plain, &api)
			if err == nil {
				t.Cleanup(door.close)
			}
			return err
		})
		return api, log.String(), err
	}
	if api, _, err := open(config.Off); err != nil || api.SSH.Port != 0 {
		t.Errorf("off gives %+v, %v", api.SSH, err)
	}
	if api, said, err := open(config.Auto); err != nil || api.SSH.Port != 2222 || !strings.Contains(said, "listening for SSH on 127.0.0.2:2222") {
		t.Errorf("the first server has %+v, %v, and says %q", api.SSH, err, said)
	}
	if api, said, err := open(config.Auto); err != nil || api.SSH.Port != 0 || !strings.Contains(said, "SSH is off") {
		t.Errorf("the second server has %+v, %v, and says %q", api.SSH, err, said)
	}
	if _, _, err := open("127.0.0.2:2222"); err == nil || !strings.Contains(err.Error(), "--ssh-listen") {
		t.Errorf("an address that is taken gives %v", err)
	}
}

func TestWhereSSHClientsAreSent(t *testing.T) {
	domain := config.Domain{Name: "example.com"}
	everywhere, loopback := &net.TCPAddr{IP: net.IPv6unspecified, Port: 2222}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 2222}
	for _, c := range []struct {
		settings config.Settings
		at       *net.TCPAddr
		want     sprites.SSHConfig
	}{
		{config.Settings{}, everywhere, sprites.SSHConfig{Port: 2222}},
		{config.Settings{Domain: domain}, everywhere, sprites.SSHConfig{Host: "example.com", Port: 2222}},
		{config.Settings{Domain: domain}, loopback, sprites.SSHConfig{Host: "127.0.0.1", Port: 2222}},
		{config.Settings{SSH: config.SSH{Host: "ssh.example.com", Port: 22}}, loopback, sprites.SSHConfig{Host: "ssh.example.com", Port: 22}},
	} {
		if got := sshEndpoint(c.settings, c.at); got != c.want {
			t.Errorf("at %s: got %+v, want %+v", c.at, got, c.want)
		}
	}
}
