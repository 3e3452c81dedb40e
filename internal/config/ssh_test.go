package config

import (
	"testing"
	"time"
)

func TestSSHSettings(t *testing.T) {
	for file, want := range map[string]SSH{
		"":                                    {Listen: Auto, Timeout: time.Minute},
		"ssh_listen = 'Off'\nssh_timeout = 0": {Listen: Off},
		"ssh_listen = ':22'":                  {Listen: ":22", Timeout: time.Minute},
		"ssh_address = 'SSH.Example.com.'":    {Listen: Auto, Host: "ssh.example.com", Timeout: time.Minute},
		"ssh_address = '198.51.100.7:22'":     {Listen: Auto, Host: "198.51.100.7", Port: 22, Timeout: time.Minute},
		"ssh_address = '2001:DB8::1'":         {Listen: Auto, Host: "2001:db8::1", Timeout: time.Minute},
		"ssh_address = '[2001:db8::1]:2200'":  {Listen: Auto, Host: "2001:db8::1", Port: 2200, Timeout: time.Minute},
	} {
		if got := server(t, command(t, file)).SSH; got != want {
			t.Errorf("%q gives %+v, want %+v", file, got, want)
		}
	}
	for file, want := range map[string]string{
		"ssh_listen = 2222":                    ":2222 for every address",
		"ssh_listen = false":                   "auto or off",
		"ssh_address = 'ssh://example.com'":    "without ssh://",
		"ssh_address = 'dev@example.com'":      "or a user",
		"ssh_address = ':22'":                  "is not a host",
		"ssh_address = 'example.com:0'":        "is not a host",
		`ssh_address = "a\nProxyCommand true"`: "is not a host",
		"ssh_timeout = '5ms'":                  "at least 1s",
	} {
		_, err := Server(command(t, file))
		wantError(t, err, want)
	}
}
