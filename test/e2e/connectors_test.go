package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

const (
	providersAddr = "198.51.100.40"
	gitUser       = "x-access-token"
)

// providers is a site whose test host stands in for GitHub and the model APIs.
type providers struct {
	*site
	token, repos string
	mux          *http.ServeMux
}

func newProviders(t *testing.T, isolation string) *providers {
	t.Helper()
	t.Parallel()
	ca := testnet.NewAuthority(t)
	p := &providers{token: "ghp_" + rand.Text(), repos: t.TempDir(), mux: http.NewServeMux()}
	p.site = newSite(t, roosttest.Options{Isolation: isolation, Args: []string{"--resolver", testnet.DNSAddr}, Env: []string{"SSL_CERT_FILE=" + ca.File}})
	hosts, dns := []string{"github.com", "api.github.com", "api.anthropic.com", "api.openai.com", "api.example.com"}, p.net.DNS()
	for _, host := range hosts {
		dns.Set(host, providersAddr)
	}
	for _, repo := range []string{"acme/app.git", "rival/app.git"} {
		p.git("init", "--quiet", "--bare", "--initial-branch=main", repo)
	}
	p.mux.HandleFunc("github.com/", p.serveGit)
	p.mux.HandleFunc("/whoami", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+p.token)
	})
	p.mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	p.mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	p.net.ServeHTTPS(providersAddr+":443", ca.Issue(hosts...), p.mux)
	p.net.ServeHTTP(providersAddr+":80", p.mux)
	return p
}

func (p *providers) git(args ...string) string {
	p.t.Helper()
	out, err := exec.Command("git", append([]string{"-C", p.repos}, args...)...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (p *providers) serveGit(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); user != gitUser || password != p.token {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body) // CGI takes no body of unknown length
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	git, _ := exec.LookPath("git")
	(&cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + p.repos, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + gitUser},
	}).ServeHTTP(w, r)
}

// command prepares the CLI, in the server's network.
func (p *providers) command(args ...string) *exec.Cmd {
	cli := p.Command(args...)
	cmd := exec.CommandContext(p.ctx(), "nsenter", append([]string{"--net=" + p.net.Namespace()}, cli.Args...)...)
	cmd.Env = cli.Env
	return cmd
}

// connector runs "roost connector", with the token on its input as Notepad would save it.
func (p *providers) connector(args ...string) {
	p.t.Helper()
	cmd := p.command(append([]string{"connector"}, args...)...)
	cmd.Stdin = strings.NewReader("\ufeff" + p.token + "\r\n")
	if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), p.token) {
		p.t.Fatalf("roost connector %v: %v\n%s", args, err, out)
	}
}

// occurrences reports which of the texts are in the files at or below some paths.
func occurrences(t *testing.T, paths []string, texts ...string) (found []string) {
	t.Helper()
	const overlap = 256
	buf := make([]byte, 4<<20)
	for _, root := range paths {
		must(t, filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			f, err := os.Open(path)
			if err != nil {
				return err
			}
			defer f.Close()
			for at := int64(0); ; at += int64(len(buf) - overlap) {
				if at, err = f.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) { // disks are mostly holes
					return nil
				} else if err != nil {
					return err
				}
				n, _ := f.ReadAt(buf, at)
				for _, text := range texts {
					if bytes.Contains(buf[:n], []byte(text)) && !slices.Contains(found, text) {
						found = append(found, text)
					}
				}
			}
		}))
	}
	return found
}

const (
	askWhoami   = "curl -sS https://api.github.com/whoami"
	askInNode   = `node -e 'fetch("https://api.github.com/whoami").then(r => r.text()).then(console.log)'`
	askInPython = `python3 -c 'import urllib.request as u; print(u.urlopen("https://api.github.com/whoami").read().decode())'`
)

func TestConnectors(t *testing.T) { useConnectors(t, "gvisor") }

func useConnectors(t *testing.T, isolation string) {
	p := newProviders(t, isolation)
	b := p.createWith("agent", client.MachineOptions{Labels: []string{"ci"}, Env: map[string]string{"GITHUB_TOKEN": "my own"}})
	b.want(`echo "[$GH_TOKEN]"`, "[]")
	p.connector("create", "github", "--label", "ci", "--allow", "/acme/*", "--allow", "GET /whoami", "--allow", "/echo", "--allow", "/events", "--block", "/rival/*")
	b.want(`echo "$GH_TOKEN, $GITHUB_TOKEN"`, "roost-placeholder-github, my own")

	// The push is over git's buffer, so it is sent in chunks.
	head := b.sh(`git clone -q https://github.com/acme/app.git && cd app && head -c 3000000 /dev/urandom >data && git add data &&
		git -c user.name=Dev -c user.email=dev@example.com commit -qm first && git push -q origin HEAD:main && git rev-parse HEAD`)
	if got := p.git("-C", "acme/app.git", "rev-parse", "main"); got != head {
		t.Errorf("the upstream is at %s, and the machine at %s", got, head)
	}
	b.want(`git -c http.version=HTTP/1.1 clone -q "https://x:$GH_TOKEN@github.com/acme/app.git" again && cmp app/data again/data && echo same`, "same")
	b.want(`git clone -q https://github.com/rival/app.git rival 2>&1 | head -1`, `remote: roost: connector github refuses this request: its policy blocks "/rival/*"`)
	b.want(strings.Join([]string{askWhoami, askInPython, askInNode, "curl -sS http://api.github.com/whoami"}, "; "), "truetrue\ntrue\nfalse")
	b.want(`curl -sS https://api.github.com/echo`, "Bearer "+strings.Repeat("*", len(p.token)))
	b.want(`for path in acme/../whoami acme/..%2Fwhoami; do curl -s --path-as-is -o /dev/null -w '%{http_code} ' https://api.github.com/$path; done
		curl -s -o /dev/null -w '%{http_code}' -H 'Host: api.example.com' https://api.github.com/whoami`, "403 403 421")

	hub, err := p.Client.Connector(p.ctx(), "github")
	must(t, err)
	b.want("curl -sS "+hub.GatewayURL+"/whoami; curl -sS https://roost.internal/v1/gateway/list | grep -c "+hub.ID, "true1")
	b.want(`sprite-env connectors find git | grep -o '"match":"[a-z]*"'; sprite-env connectors get github | grep -c `+hub.ID, `"match":"connected"`+"\n1")

	// A connector opens no host that the egress policy closes.
	must(t, b.NetworkPolicy().Set(p.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "github.com", Action: "allow"}}}))
	b.want("curl -s https://api.github.com/whoami; curl -s "+hub.GatewayURL+"/whoami | grep -o egress_refused; git -C app fetch && echo fetched", "egress_refused\nfetched")
	must(t, b.NetworkPolicy().Reset(p.ctx()))

	// What the guest has had is found, and the token is not.
	onDisk, inMemory := rand.Text(), rand.Text()
	b.sh("echo " + onDisk + " >note")
	b.startWitness(inMemory)
	b.want(askWitness, inMemory+" 1")
	b.hibernate()
	forms := []string{p.token, base64.RawStdEncoding.EncodeToString([]byte(gitUser + ":" + p.token))[:40]}
	records, _ := filepath.Glob(p.Data.Database() + "*")
	for control, paths := range map[string][]string{
		onDisk: p.PoolFiles("disks"), inMemory: p.PoolFiles("snapshots"), hub.ID: records, "listening on": {p.Data.Log()},
	} {
		if found := occurrences(t, paths, append(forms, control)...); !slices.Equal(found, []string{control}) {
			t.Errorf("%v hold %q, want only %q", paths, found, control)
		}
	}

	wantAtBoot := b.runAtBoot(`echo $GH_TOKEN $(curl -sS -H "Authorization: Bearer $GH_TOKEN" https://api.github.com/whoami)`)
	b.restart()
	wantAtBoot("roost-placeholder-github true")

	p.Restart()
	copied := b.fork("copy")
	copied.want(askWhoami, "true")
	p.wantCut(copied, func() {
		_, err := copied.SetLabels(p.ctx(), []string{})
		must(t, err)
	})
	// No longer intercepted, it meets the test host's own certificate.
	copied.want(`echo "[$GH_TOKEN]"; curl -s https://api.github.com/whoami; echo $?; curl -s -o /dev/null -w '%{http_code}' `+hub.GatewayURL+"/whoami", "[]\n60\n403")
	p.wantCut(b, func() { p.connector("delete", "github") })

	page, err := p.Client.Audit(p.ctx(), client.AuditOptions{Operation: "connector", Limit: 1000})
	must(t, err)
	for _, want := range []string{"connector.create", "/acme/app.git/git-receive-pack", "endpoint_blocked", "connector.delete"} {
		if audit := fmt.Sprint(page); !strings.Contains(audit, want) || strings.Contains(audit, p.token) {
			t.Errorf("the audit log lacks %s, or has the token: %s", want, audit)
		}
	}
	p.authorize(b)
}

// wantCut follows an event stream, which a change must end.
func (p *providers) wantCut(b box, change func()) {
	p.t.Helper()
	events, sink := io.Pipe()
	defer events.Close()
	cmd := b.shell("curl -sN https://api.github.com/events")
	cmd.Stdout = sink
	ended := make(chan error, 1)
	go func() {
		ended <- cmd.Run()
		_ = sink.Close()
	}()
	if line, err := bufio.NewReader(events).ReadString('\n'); line != "data: first\n" {
		p.t.Fatalf("the stream began with %q, %v", line, err)
	}
	go func() { _, _ = io.Copy(io.Discard, events) }()
	change()
	if err := <-ended; status(err) <= 0 {
		p.t.Errorf("after the change, curl ended with %v", err)
	}
}

// authorize goes through OAuth as a user does, and the test is the browser.
func (p *providers) authorize(b box) {
	p.mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret == p.token && r.FormValue("code") == "granted" && r.FormValue("code_verifier") != "" {
			fmt.Fprintf(w, `{"access_token":%q}`, p.token)
		}
	})
	p.connector("create", "tickets", "--all", "--base-url", "https://api.example.com", "--client-id", "roost",
		"--authorize-url", "https://api.example.com/ask", "--token-url", "https://api.example.com/token")
	for _, pastes := range []bool{false, true} {
		p.consent(pastes)
	}
	b.want("curl -sS https://api.example.com/whoami", "true")
}

// consent follows the redirect, or pastes its address as from a browser on another computer.
func (p *providers) consent(pastes bool) {
	cmd := p.command("connector", "authorize", "tickets")
	said, err := cmd.StderrPipe()
	must(p.t, err)
	keyboard, err := cmd.StdinPipe()
	must(p.t, err)
	must(p.t, cmd.Start())
	var rest []string
	for lines := bufio.NewScanner(said); lines.Scan(); {
		rest = append(rest, lines.Text())
		page, err := url.Parse(strings.TrimSpace(lines.Text()))
		if err != nil || page.Path != "/ask" {
			continue
		}
		address := page.Query().Get("redirect_uri") + "?code=granted&state=" + page.Query().Get("state")
		if pastes {
			_, err = io.WriteString(keyboard, address+"\r\n")
			must(p.t, err)
			continue
		}
		resp, err := p.net.HTTPClient().Get(address)
		must(p.t, err)
		must(p.t, resp.Body.Close())
	}
	if err := cmd.Wait(); err != nil {
		p.t.Fatalf("roost connector authorize: %v: %q", err, rest)
	}
}
