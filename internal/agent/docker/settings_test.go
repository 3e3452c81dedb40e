package docker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheUsersSettingsWin(t *testing.T) {
	const ours = `"hosts":["unix:///s"]`
	for text, want := range map[string]string{
		"":                             `{` + ours + `,"iptables":false,"mtu":9}`,
		"null":                         `{` + ours + `,"iptables":false,"mtu":9}`,
		"\xef\xbb\xbf{\"mtu\": 1}\r\n": `{` + ours + `,"iptables":false,"mtu":1}`,
		`{"iptables": true, "x": [1]}`: `{` + ours + `,"iptables":true,"mtu":9,"x":[1]}`,
		`{"hosts": ["fd://", "tcp://127.0.0.1:1", "unix:///var/run/docker.sock"]}`: `{"hosts":["tcp://127.0.0.1:1","unix:///s"],"iptables":false,"mtu":9}`,
	} {
		u, err := parseSettings([]byte(text))
		if got := string(u.merge(defaults{IPTables: new(false), MTU: 9}, "/s")); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, words := range map[string]string{
		"\n\n{\n// why\n}":   "at line 4",
		`{"mtu": 1`:          "at line 1",
		`[]`:                 "the whole cannot be a JSON array",
		`{"hosts": "fd://"}`: "hosts cannot be a JSON string",
	} {
		if _, err := parseSettings([]byte(text)); err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), settingsPath) {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
}

func TestWhichContainersResume(t *testing.T) {
	const running, failed, byHand = `{"State":{"Running":true}}`, `{"State":{"ExitCode":1}}`, `{"HasBeenManuallyStopped":true,"State":{"ExitCode":137}}`
	for _, c := range []struct {
		policy, state string
		want          bool
	}{
		{"no", running, false}, {"", running, false}, {"always", byHand, true}, {"always", "{", false},
		{"unless-stopped", "{}", true}, {"unless-stopped", byHand, false},
		{"on-failure", running, true}, {"on-failure", failed, true}, {"on-failure", "{}", false}, {"on-failure", byHand, false},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"hostconfig.json": `{"RestartPolicy":{"Name":"` + c.policy + `"}}`, "config.v2.json": c.state} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got := resumes(dir); got != c.want {
			t.Errorf("policy %q with %s: got %v", c.policy, c.state, got)
		}
	}
}
