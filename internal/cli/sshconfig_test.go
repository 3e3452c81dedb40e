package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestIncludeLineLosesNothing(t *testing.T) {
	dir := t.TempDir()
	link, file := filepath.Join(dir, "config"), filepath.Join(dir, "kept")
	if err := os.Symlink(file, link); err != nil {
		t.Fatal(err)
	}
	if err := prependLine(link, "Include x"); err == nil {
		t.Error("a link that leads nowhere was replaced")
	}
	for old, want := range map[string]string{
		"":                       "Include x\n",
		"User me\nHost a":        "Include x\nUser me\nHost a",
		"\ufeffHost a\r\n":       "\ufeffInclude x\r\nHost a\r\n",
		"# Include x\n":          "Include x\n# Include x\n",
		"User me\n  Include x\n": "User me\n  Include x\n",
	} {
		err := errors.Join(os.WriteFile(file, []byte(old), 0o600), os.Chmod(file, 0o640), prependLine(link, "Include x"), prependLine(link, "Include x"))
		got, _ := os.ReadFile(file)
		if info, _ := os.Stat(file); err != nil || string(got) != want || info.Mode() != 0o640 {
			t.Errorf("%q became %q with the mode %v: %v", old, got, info.Mode(), err)
		}
	}
}

func TestAServerCannotPutLinesInSSHConfig(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	for _, c := range []struct{ host, key, want string }{
		{"", key + " comment", "127.0.0.1 " + key},
		{"::1", key, "::1 " + key},
		{"a\nUser b", key, "not valid"},
		{"-oUser=b", key, "not valid"},
		{"a", key + "\nUser b", "not valid"},
	} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"enabled":true,"port":22,"host":%q,"host_key":%q}`, c.host, c.key)
		}))
		asker, _ := client.New(api.URL, "")
		server, err := findSSHServer(t.Context(), asker)
		if got := server.Host + " " + server.HostKey; err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
		api.Close()
	}
}

func TestAHostOfTheUsersOwnIsNotTakenOver(t *testing.T) {
	c := &sshConfig{Hosts: []sshHost{{Host: "web.roost"}, {Host: "roost"}}, SSHServer: client.SSHServer{Host: "example.com"}}
	for config, want := range map[string]string{
		"Host roost\n  HostName example.com":                     "roost",
		"\ufeffhost=a \"web.roost\"\r\nhostname=b\r\nHost c\r\n": "web.roost",
		"Host roost\n  ControlMaster auto\nHost a\n  HostName b": "",
		"Host roosts\n  HostName a\n# Host roost\n":              "",
		"Host roost\nMatch user roost\n  HostName a":             "",
		c.render(c.pinInPlace()):                                 "",
	} {
		if got := c.hostTakenIn(config); got != want {
			t.Errorf("%q gave %q", config, got)
		}
	}
}

func TestSSHOnAnotherHostsLoopbackIsPointedOut(t *testing.T) {
	for api, want := range map[string]bool{"https://example.com": true, "http://localhost:7700": false, "http://[::1]:7700": false} {
		var said strings.Builder
		cmd := sshConfigCommand()
		cmd.SetErr(&said)
		c, _ := client.New(api, "")
		noteLoopback(cmd, c, client.SSHServer{Host: "example.com"})
		noteLoopback(cmd, c, client.SSHServer{Host: "127.0.0.1"})
		if got := said.String(); strings.Contains(got, "listens on 127.0.0.1") != want || strings.Contains(got, "example.com") {
			t.Errorf("at %s it said %q", api, got)
		}
	}
}
