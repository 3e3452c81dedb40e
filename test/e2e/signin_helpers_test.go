package e2e

import (
	"bufio"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// ssoSite is a site with a provider on its loopback, and the organization acme.
type ssoSite struct {
	*site
	provider *mockoidc.MockOIDC
	// providerUp is false at first.
	providerUp *atomic.Bool
	// own is the server's own host, where the sign-in is.
	own string
}

func newSSOSite(t *testing.T, args ...string) ssoSite {
	s := ssoSite{site: &site{t: t, net: testnet.New(t)}, providerUp: new(atomic.Bool)}
	var listener net.Listener
	must(t, s.net.Do(func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	var err error
	s.provider, err = mockoidc.NewServer(nil)
	must(t, err)
	must(t, s.provider.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !s.providerUp.Load() {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
	}))
	must(t, s.provider.Start(listener, nil))
	t.Cleanup(func() { must(t, s.provider.Server.Close()) })

	secret := filepath.Join(t.TempDir(), "oidc.secret")
	must(t, os.WriteFile(secret, []byte(s.provider.ClientSecret+"\n"), 0o600))
	s.Server = roosttest.Start(t, roosttest.Options{Namespace: s.net.Namespace(), HTTP: s.net.HTTPClient(), Args: append(args,
		"--oidc-issuer", s.provider.Issuer(), "--oidc-client-id", s.provider.ClientID, "--oidc-client-secret-file", secret)})
	s.own = strings.Replace(s.URL, "127.0.0.1", "localhost", 1)
	_, err = s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	return s
}

// during returns the site for a subtest.
func (s ssoSite) during(t *testing.T) ssoSite {
	s.site = s.within(t)
	return s
}

// operatorIn is the operator's client in an organization.
func (s ssoSite) operatorIn(org string) *client.Client {
	c, err := client.New(s.URL, s.Token, client.WithHTTPClient(s.net.HTTPClient()), client.WithOrg(org))
	must(s.t, err)
	s.t.Cleanup(c.CloseIdleConnections)
	return c
}

func (s ssoSite) invite(email string, orgs ...string) {
	s.t.Helper()
	for _, org := range orgs {
		_, err := s.operatorIn(org).AddMember(s.ctx(), email, client.RoleMember)
		must(s.t, err)
	}
}

// expect makes the provider sign this address in next.
func (s ssoSite) expect(email string) {
	s.provider.QueueUser(&mockoidc.MockUser{Subject: "id of " + email, Email: email, EmailVerified: true})
}

func (s ssoSite) browser() visitor { return s.visitor(s.t, nil).withJar().browsing() }

// following goes where it is sent.
func (v visitor) following() visitor {
	copied := *v.client
	copied.CheckRedirect = nil
	v.client = &copied
	return v
}

var nextField = regexp.MustCompile(`name="next" value="(.*?)"`)

// signOn opens a page that leads to the sign-in, and presses the provider's button.
func (s ssoSite) signOn(v visitor, address, email string, status int) webAnswer {
	s.t.Helper()
	page := v.following().get(address, http.StatusOK).text()
	next := nextField.FindStringSubmatch(page)
	if next == nil {
		s.t.Fatalf("there is no single sign-on in %s", page)
	}
	s.expect(email)
	return v.following().postForm(s.own+"/.roost/sso", "next="+url.QueryEscape(html.UnescapeString(next[1])), status)
}

// workstation is a user's computer, which has no server of its own.
type workstation struct {
	*site
	home string
}

func (s *site) workstation() workstation {
	w := workstation{s, s.t.TempDir()}
	must(s.t, os.WriteFile(filepath.Join(w.home, "config.toml"), []byte("data = '"+w.home+"'"), 0o600))
	return w
}

func (w workstation) credentials() string {
	return filepath.Join(w.home, ".config", "roost", "credentials.json")
}

func (w workstation) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.ctx(), "nsenter", append([]string{"--net=" + w.net.Namespace(), w.Program}, args...)...)
	cmd.Env = append(devserver.Environ(), "HOME="+w.home, "XDG_CONFIG_HOME=", "ROOST_CREDENTIALS=", "BROWSER=",
		"ROOST_CONFIG="+filepath.Join(w.home, "config.toml"))
	return cmd
}

func (w workstation) wantOutcome(out string, err error, succeeds bool, text string) {
	w.t.Helper()
	if (err == nil) != succeeds || !strings.Contains(out, text) || strings.Contains(out, "/roost/"+client.TokenID(w.Token)) {
		w.t.Fatalf("got %v, and not %q without a token, in:\n%s", err, text, out)
	}
}

func (w workstation) roost(succeeds bool, text, stdin string, args ...string) {
	w.t.Helper()
	cmd := w.command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	w.wantOutcome(string(out), err, succeeds, text)
}

var loginPrompt = regexp.MustCompile(`Open (\S+) and type this code:\s+(\S+)\s+Waiting`)

// login starts "roost login", and returns what it shows. ends waits for it.
func (w workstation) login(args ...string) (link, code string, ends func(succeeds bool, text string)) {
	w.t.Helper()
	cmd := w.command(append([]string{"login"}, args...)...)
	pipe, err := cmd.StderrPipe()
	must(w.t, err)
	must(w.t, cmd.Start())
	stderr, shown := bufio.NewReader(pipe), ""
	for !loginPrompt.MatchString(shown) {
		line, err := stderr.ReadString('\n')
		if shown += line; err != nil {
			w.t.Fatalf("roost login ended with %v:\n%s", cmd.Wait(), shown)
		}
	}
	prompt := loginPrompt.FindStringSubmatch(shown)
	return prompt[1], prompt[2], func(succeeds bool, text string) {
		w.t.Helper()
		rest, _ := io.ReadAll(stderr)
		w.wantOutcome(string(rest), cmd.Wait(), succeeds, text)
	}
}
