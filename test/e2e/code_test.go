package e2e

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/roosttest"
)

// value runs code that must succeed, and returns the text of its last expression.
func (b box) value(language, code string) string {
	b.t.Helper()
	e, err := b.RunCode(b.ctx(), code, client.CodeOptions{Language: language})
	if err != nil || e.Exception != nil {
		b.t.Fatalf("%s: %s: %v, %+v", b.Name(), code, err, e.Exception)
	}
	return e.Text()
}

func (b box) wantValue(language, code, want string) {
	b.t.Helper()
	if got := b.value(language, code); got != want {
		b.t.Errorf("%s: %s is %s, want %s", b.Name(), code, got, want)
	}
}

// secondOrganization makes one, and returns the site as its admin sees it.
func (s *site) secondOrganization() *site {
	s.t.Helper()
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(s.t, err)
	return s.tenant("acme", "admin", client.TokenOptions{Role: "admin"})
}

// standIn makes a base the built-in interpreter image.
func (s *site) standIn(digest string) {
	s.t.Helper()
	must(s.t, blob.Open(s.Data.Blobs()).Name(parts.Interpreter, blob.Digest(digest)))
}

// The base image has no Python kernel, so as the interpreter's it cannot be warmed.
func TestCodeRunsInAMachineWhoseWarmUpFailed(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		base, err := s.Client.Image(s.ctx(), image.Base)
		must(t, err)
		s.standIn(base.Digest)
		b := s.createWith("m", client.MachineOptions{Image: image.Interpreter, Env: map[string]string{"OWN": "mine"}})
		b.want("echo $(hostname) $OWN", "m mine")
		if u := s.usage(); u.CacheBytes != 0 {
			t.Errorf("a boot without a kernel is kept: %+v", u)
		}
		testRunFromTheCommandLine(t, b)
		testCodeContexts(t, b)
		s.wantAudited("code.run", func(e client.AuditEntry) bool { return e.Detail["arguments"] == "N=$((N * 7))" })

		t.Log("a run that is lost says so")
		err = b.StreamCode(s.ctx(), "echo on; sleep 9999", client.CodeOptions{Language: "bash"}, func(e client.CodeEvent) (err error) {
			if e.Stdout != "" {
				err = b.Destroy(s.ctx())
			}
			return err
		})
		if !errors.Is(err, client.ErrGone) {
			t.Errorf("got %v, want the machine gone", err)
		}
	}, "--audit-commands", "arguments")
}

func testRunFromTheCommandLine(t *testing.T, b box) {
	bash := func(args ...string) *exec.Cmd {
		return b.cli(append([]string{"run", b.Name(), "-l", "bash"}, args...)...)
	}
	piped := bash("--env", "WORD=żółw", "-")
	piped.Stdin = strings.NewReader("N=6\r\necho $WORD $OWN\r\n")
	wantEnd(t, piped, 0, "żółw mine\n")
	wantEnd(t, bash("N=$((N * 7))"), 0, "")
	wantEnd(t, bash("--timeout", "200ms", "sleep 9999"), 124, "timed out")

	endless := bash("echo on; sleep 9999")
	out, err := endless.StdoutPipe()
	must(t, errors.Join(err, endless.Start()))
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, errors.Join(err, endless.Process.Signal(os.Interrupt)))
	if err := endless.Wait(); endless.ProcessState.ExitCode() != 130 {
		t.Errorf("after Ctrl-C: %v", err)
	}
	wantEnd(t, bash("--json", "echo $N"), 0, `"stdout": "42\n"`)
	wantEnd(t, bash("echo no >&2; false"), 1, "no\n")
	wantEnd(t, b.cli("run", b.Name(), "1"), 125, image.Interpreter)
	wantEnd(t, b.cli("run", b.Name(), "ls", "/"), 125, "roost exec")
}

func testCodeContexts(t *testing.T, b box) {
	roost := b.cli
	made, err := roost("code-context", "create", b.Name(), "-l", "bash", "--dir", "/tmp").Output()
	must(t, err)
	id := strings.TrimSpace(string(made))
	wantEnd(t, roost("run", b.Name(), "--context", id, `echo "$PWD [$N]"; N=1`), 0, "/tmp []")
	wantEnd(t, roost("code-context", "list", b.Name()), 0, id)
	wantEnd(t, roost("code-context", "restart", b.Name(), id), 0, "Restarted")
	wantEnd(t, roost("run", b.Name(), "--context", id, `echo "[$N]"`), 0, "[]")
	wantEnd(t, roost("code-context", "delete", b.Name(), id), 0, "Deleted")
	if _, err := b.RunCode(b.ctx(), "true", client.CodeOptions{Context: id}); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("in a deleted context: %v", err)
	}
}

func TestAnOrganizationKeepsItsOwnInterpreterImage(t *testing.T) {
	t.Parallel()
	tools := t.TempDir()
	must(t, errors.Join(os.WriteFile(filepath.Join(tools, "mmdebstrap"), []byte(fakeBootstrap), 0o755), os.WriteFile(filepath.Join(tools, "go"), nil, 0o644)))
	s := newSite(t, roosttest.Options{Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
	base, err := s.Client.Image(s.ctx(), image.Base)
	must(t, err)
	s.standIn(base.Digest)
	theirs := s.secondOrganization()
	wantListed := func(in *site, digest string, builtIn bool) {
		t.Helper()
		images, err := in.Client.Images(s.ctx())
		images = slices.DeleteFunc(images, func(img client.Image) bool { return img.Name != image.Interpreter })
		if err != nil || len(images) != 1 || images[0].Digest != digest || images[0].BuiltIn != builtIn {
			t.Errorf("got %+v, %v", images, err)
		}
	}
	own := theirs.importVersion(image.Interpreter, "theirs")
	wantListed(theirs, own.Digest, false)
	wantListed(s, base.Digest, true)
	b := theirs.createWith("m", client.MachineOptions{Image: image.Interpreter})
	b.wantVersion("theirs")

	must(t, b.Destroy(s.ctx()))
	must(t, theirs.Client.DeleteImage(s.ctx(), image.Interpreter))
	wantListed(theirs, base.Digest, true)
	wantTenantError(t, theirs.Client.DeleteImage(s.ctx(), image.Interpreter), http.StatusForbidden, "operator")
	must(t, s.Client.DeleteImage(s.ctx(), image.Interpreter))
	wantListed(theirs, "", true)
	b = theirs.createWith("m", client.MachineOptions{Image: image.Interpreter})
	b.wantFile("/run-number", "1\n")
	b.destroy()
}

func TestARunInASandboxThatCrashesEndsWithAnError(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		api := s.controlPlane(s.Token)
		var made sandboxAccess
		api.decode("POST /v2/sandboxes", `{"templateID":"base","timeout":3000}`, http.StatusCreated, &made)
		b, web := s.box(made.SandboxID), s.visitor(t, nil).with("E2b-Sandbox-Id", made.SandboxID, "E2b-Sandbox-Port", "49999",
			"X-Access-Token", made.EnvdAccessToken, "E2b-Traffic-Access-Token", made.TrafficAccessToken)
		execute := func(code string) *http.Request {
			return web.request(http.MethodPost, s.URL+"/execute", strings.NewReader(`{"language":"bash","code":"`+code+`"}`))
		}
		resp, err := web.client.Do(execute("sleep 9999"))
		must(t, err)
		defer resp.Body.Close()
		signalRuntime(t, b.hostProcesses(), syscall.SIGKILL)
		lines, err := io.ReadAll(resp.Body)
		if err != nil || !strings.Contains(string(lines), `{"type":"error","name":"UnexpectedEndOfExecution"`) {
			t.Errorf("got %s, %v", lines, err)
		}
		if lines := web.send(execute("echo again"), http.StatusOK).text(); !strings.Contains(lines, `"text":"again\n"`) {
			t.Errorf("the next run gave %s", lines)
		}
	})
}
