package sdk

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestE2B(t *testing.T) {
	t.Parallel()
	runE2B(t, "fast", roosttest.Options{})
}

// e2bSuite is a server, and what E2B's SDKs need to find it.
type e2bSuite struct {
	server target
	built  string
	env    []string
}

// runE2B runs each file of src/e2b/LIST as a subtest, in turn, against one server. If
// none was left out, it then checks that they called their share of the SDKs.
func runE2B(t *testing.T, list string, options roosttest.Options) {
	t.Helper()
	startE2B(t, options).runList(t, list)
}

func (s *e2bSuite) runList(t *testing.T, list string) {
	t.Helper()
	areas, err := filepath.Glob(filepath.Join("src", "e2b", list, "*.ts"))
	if err != nil || len(areas) == 0 {
		t.Fatalf("the list %s has no areas: %v", list, err)
	}
	coverage := t.TempDir()
	ran := 0
	for _, area := range areas {
		name := strings.TrimSuffix(filepath.Base(area), ".ts")
		t.Run(name, func(t *testing.T) {
			ran++
			t.Cleanup(func() { s.empty(t) })
			// The fence's own check is one of the cases.
			if s.node(t, coverage, "run.js", list+"/"+name+".js") < 2 {
				t.Error("the area has no case")
			}
		})
	}
	if ran == len(areas) {
		t.Run("EveryMethodIsCalled", func(t *testing.T) { s.node(t, "", "called.js", list, coverage) })
	}
}

func startE2B(t *testing.T, options roosttest.Options) *e2bSuite {
	t.Helper()
	return newE2BSuite(t, startTarget(t, options), cmp.Or(options.Isolation, "gvisor"))
}

func newE2BSuite(t *testing.T, server target, isolation string) *e2bSuite {
	t.Helper()
	s := &e2bSuite{built: compile(t), server: server}
	if _, err := s.server.Client.CreateOrganization(t.Context(), "other"); err != nil {
		t.Fatal(err)
	}
	control := &httptest.Server{Listener: server.listen(t), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := server.restart(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}}
	control.Start()
	t.Cleanup(control.Close)

	// Nothing else is inherited: no key, proxy or address of the person who runs this.
	url := s.server.URL
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir(), "NO_COLOR=1",
		"E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_VOLUME_API_URL=" + url,
		"E2B_DOMAIN=localhost" + url[strings.LastIndex(url, ":"):],
		"E2B_API_KEY=" + s.adminKey(t, "default"),
		"ROOST_URL=" + url, "ROOST_TOKEN=" + s.server.Token, "ROOST_PROGRAM=" + s.server.Program,
		"ROOST_CONFIG=" + os.DevNull, "ROOST_CREDENTIALS=" + os.DevNull,
		"ROOST_TEST_OTHER_KEY=" + s.adminKey(t, "other"),
		"ROOST_TEST_CONTROL=" + control.URL,
		"ROOST_TEST_ISOLATION=" + isolation,
	}
	return s
}

// in returns the operator's client for an organization.
func (s *e2bSuite) in(t *testing.T, org string) *client.Client {
	t.Helper()
	c, err := client.New(s.server.URL, s.server.Token, client.WithOrg(org), client.WithHTTPClient(s.server.httpClient()))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (s *e2bSuite) adminKey(t *testing.T, org string) string {
	t.Helper()
	c := s.in(t, org)
	defer c.CloseIdleConnections()
	token, err := c.CreateToken(t.Context(), "e2b", client.TokenOptions{Role: "admin"})
	if err != nil {
		t.Fatal(err)
	}
	return "e2b_" + hex.EncodeToString([]byte(token.Secret))
}

// empty deletes the machines and the volumes of every organization.
func (s *e2bSuite) empty(t *testing.T) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	check := func(err error) {
		var refusal *client.Error // a sandbox's time may run out meanwhile
		if err != nil && (!errors.As(err, &refusal) || refusal.StatusCode != http.StatusNotFound) {
			t.Error(err)
		}
	}
	orgs, err := s.server.Client.Organizations(ctx)
	check(err)
	for _, org := range orgs {
		c := s.in(t, org.Name)
		machines, err := c.ListMachines(ctx, client.ListOptions{})
		check(err)
		for _, m := range machines {
			check(c.Machine(m.Name).Destroy(ctx))
		}
		volumes, err := c.Volumes(ctx)
		check(err)
		for _, v := range volumes {
			check(c.DeleteVolume(ctx, v.Name))
		}
		c.CloseIdleConnections()
	}
}

var passedCases = regexp.MustCompile(`(?m) pass (\d+)\n.* fail 0\n.* cancelled 0\n.*\n.* todo 0$`)

// node runs a program of src/e2b, and returns how many cases passed. V8 records what
// ran in the directory coverage, if there is one.
func (s *e2bSuite) node(t *testing.T, coverage, program string, args ...string) int {
	t.Helper()
	cmd := s.server.node(t, append([]string{"--test-reporter=spec", filepath.Join(s.built, "e2b", program)}, args...)...)
	cmd.Env = append([]string{"NODE_V8_COVERAGE=" + coverage}, s.env...)
	summary := passedCases.FindStringSubmatch(output(t, cmd))
	if summary == nil {
		t.Fatal("the suite did not run to its end, or has a case that is marked todo and so cannot fail")
	}
	passed, _ := strconv.Atoi(summary[1]) // digits
	return passed
}
