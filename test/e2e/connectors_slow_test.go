//go:build slow

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowAConnectorReachesNoOtherOrganizationOrBuild(t *testing.T) {
	p := newProviders(t, "gvisor")
	_, err := p.Client.CreateOrganization(p.ctx(), "acme")
	must(t, err)
	ours, theirs := p.create("agent"), p.tenant("acme", "admin", client.TokenOptions{Role: client.RoleAdmin}).create("their-agent")
	p.connector("create", "github", "--all")
	hub, err := p.Client.Connector(p.ctx(), "github")
	must(t, err)
	ours.want(askWhoami, "true")
	// Not intercepted, it meets the test host's own certificate.
	theirs.want(`echo "[$GH_TOKEN]"; curl -s https://api.github.com/whoami; echo $?; sprite-env connectors list | grep -c `+hub.ID+
		`; curl -s -o /dev/null -w '%{http_code}' `+hub.GatewayURL+"/whoami", "[]\n60\n0\n404")
	theirs.destroy()

	// A build lacks the last authority, which is the server's.
	const count = "cat /etc/ssl/roost-authorities.pem 2>/dev/null | grep -c BEGIN"
	p.importBusybox()
	p.build("plain", fmt.Sprintf("FROM busybox\nRUN test $(%s) = %d", count, ours.number(count)-1), client.BuildOptions{})
}

func TestSlowUnmodifiedSDKsUseConnectors(t *testing.T) {
	p := newProviders(t, "gvisor")
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/connectors-sdk")))
	if out, err := exec.Command("npm", "ci", "--prefix", dir, "--ignore-scripts").CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, out)
	}
	// Neither stream ends, so an SDK that prints has had its event unbuffered.
	stream := func(header, want, event string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(header) != want {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, event, "\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}
	p.mux.Handle("POST api.anthropic.com/v1/messages", stream("X-Api-Key", p.token,
		"event: content_block_delta\n"+`data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"from Anthropic"}}`))
	p.mux.Handle("POST api.openai.com/v1/chat/completions", stream("Authorization", "Bearer "+p.token,
		`data: {"choices":[{"index":0,"delta":{"content":"from OpenAI"}}]}`))
	p.connector("create", "anthropic", "--prefix", "agent", "--allow", "POST /v1/messages")
	p.connector("create", "openai", "--all")

	b := p.create("agent")
	if out, err := p.command("cp", "-r", dir, "agent:sdk").CombinedOutput(); err != nil {
		t.Fatalf("roost cp: %v\n%s", err, out)
	}
	b.want("node sdk/ask.js", "from Anthropic\nfrom OpenAI")
}

// useFormerAgent restarts the server with an agent as earlier versions had it, which knows
// nothing of connectors, and takes authorities only with a new identity.
func (s *site) useFormerAgent() {
	s.t.Helper()
	parts, dir := roosttest.Parts(s.t), s.t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for name, removed := range map[string]string{
		"internal/wire/wire.go": ", CapabilityTrust", "internal/agent/server.go": "s.systemEnv = s.config.System.Trust(p)",
		"internal/agent/system/trust.go": ", connectors: string(p.Connectors.Authority), admitted: p.Connectors.Admitted",
	} {
		source, changed := filepath.Join(parts.Checkout, name), filepath.Join(dir, filepath.Base(name))
		text, err := os.ReadFile(source)
		if must(s.t, err); !strings.Contains(string(text), removed) {
			s.t.Fatalf("%s no longer has %q", name, removed)
		}
		must(s.t, os.WriteFile(changed, []byte(strings.Replace(string(text), removed, "", 1)), 0o644))
		overlay.Replace[source] = changed
	}
	text, err := json.Marshal(overlay)
	must(s.t, err)
	must(s.t, os.WriteFile(filepath.Join(dir, "overlay.json"), text, 0o644))
	build := exec.Command("go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", dir, "../../cmd/roost-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{build, exec.Command("cp", parts.Roost, dir)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			s.t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
	must(s.t, os.Symlink(parts.Runsc, filepath.Join(dir, "runsc")))
	s.Program = filepath.Join(dir, "roost")
	s.Restart()
}

// Without its key, the server makes an authority that no machine has met.
func TestSlowLivingMachinesComeToTrustANewAuthority(t *testing.T) {
	p := newProviders(t, "gvisor")
	var machines []box
	for _, age := range []string{"present", "former"} {
		if age == "former" {
			p.useFormerAgent()
		}
		running, asleep := p.create(age+"-running"), p.create(age+"-asleep")
		running.startWitness("alive")
		asleep.startWitness("alive")
		asleep.hibernate()
		machines = append(machines, running, asleep)
	}
	must(t, os.Remove(p.Data.SecretKey()))
	p.Restart()
	p.connector("create", "github", "--all")
	if state := machines[1].info().State; state != client.Hibernated {
		t.Errorf("a new connector left a hibernated machine %s", state)
	}
	for _, b := range machines {
		b.want(strings.Join([]string{askWhoami, askInPython, askInNode, "echo $GH_TOKEN", askWitness}, "; "), "truetrue\ntrue\nroost-placeholder-github\nalive 1")
		b.want("env -i git ls-remote https://github.com/acme/app.git && echo trusted", "trusted")
	}
}
