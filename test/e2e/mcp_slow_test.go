//go:build slow

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// toolAnswer has what these tests read of any tool's result.
type toolAnswer struct {
	Stdout, Cursor, Content string
	SessionID               string `json:"session_id"`
	ExitCode                *int   `json:"exit_code"`
	Omitted                 []struct {
		File                    string
		Offset, Length, Dropped int64
	}

	text   string
	failed bool
}

// toolUser is an MCP client whose methods fail the test.
type toolUser struct {
	*mcp.ClientSession
	t *testing.T
}

type withHeader http.Header

func (h withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name := range h {
		r.Header[name] = h[name]
	}
	r.Close = true
	return http.DefaultTransport.RoundTrip(r)
}

func overHTTP(s *site, token, org string) mcp.Transport {
	header := withHeader{"Authorization": {"Bearer " + token}, "Roost-Org": {org}}
	return &mcp.StreamableClientTransport{Endpoint: s.URL + "/mcp", HTTPClient: &http.Client{Transport: header}}
}

func useTools(t *testing.T, transport mcp.Transport) toolUser {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return toolUser{session, t}
}

func (u toolUser) try(ctx context.Context, tool, format string, args ...any) (a toolAnswer) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := u.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage("{" + fmt.Sprintf(format, args...) + "}")})
	if err != nil {
		return toolAnswer{text: err.Error(), failed: true}
	}
	structured, _ := json.Marshal(result.StructuredContent)
	a.text, a.failed = result.Content[0].(*mcp.TextContent).Text, result.IsError || json.Unmarshal(structured, &a) != nil
	return a
}

func (u toolUser) call(tool, format string, args ...any) toolAnswer {
	u.t.Helper()
	a := u.try(u.t.Context(), tool, format, args...)
	if a.failed {
		u.t.Fatalf("%s: %s", tool, a.text)
	}
	return a
}

// hold starts a call that waits for a command, and returns once it does.
func (u toolUser) hold(ctx context.Context, b box, script string) <-chan toolAnswer {
	u.t.Helper()
	answer := make(chan toolAnswer, 1)
	b.sh("rm -f began")
	go func() {
		answer <- u.try(ctx, "exec", `"sprite":%q,"cmd":%q,"wait":"10m"`, b.Name(), "touch began; "+script)
	}()
	b.sh("until [ -e began ]; do sleep 0.01; done")
	return answer
}

func TestSlowMCPCallsEndAndCommandsGoOn(t *testing.T) {
	t.Parallel()
	s := newPlainSite(t, roosttest.Options{Args: []string{"--idle", "500ms"}})
	b := s.create("web")

	t.Run("a hang-up lets the machine sleep", func(t *testing.T) {
		ctx, hangUp := context.WithCancel(t.Context())
		user := useTools(t, overHTTP(s, s.Token, ""))
		answer := user.hold(ctx, b, "sleep 1001")
		hangUp()
		<-answer
		b.awaitState(client.Paused)
		if list := user.call("exec_list", `"sprite":"web"`).text; !strings.Contains(list, "sleep 1001") {
			t.Errorf("the command has not gone on: %s", list)
		}
	})

	t.Run("a revoked token", func(t *testing.T) {
		token, err := s.Client.CreateToken(s.ctx(), "agent", client.TokenOptions{})
		must(t, err)
		answer := useTools(t, overHTTP(s, token.Secret, "")).hold(t.Context(), b, "sleep 1002")
		must(t, s.Client.RevokeToken(s.ctx(), token.ID))
		if a := <-answer; !a.failed || !strings.Contains(a.text, "revoked") {
			t.Errorf("the call gave: %s", a.text)
		}
		await(t, "the audit entry", func() bool {
			page, err := s.Client.Audit(s.ctx(), client.AuditOptions{Token: "agent"})
			must(t, err)
			return slices.ContainsFunc(page.Entries, func(e client.AuditEntry) bool {
				return e.Via == "mcp" && e.Detail["tool"] == "exec" && e.Machine == "web" && e.Source == "127.0.0.1"
			})
		})
	})

	t.Run("organizations and hosts", func(t *testing.T) {
		_, err := s.Client.CreateOrganization(s.ctx(), "acme")
		must(t, err)
		if list := useTools(t, overHTTP(s, s.Token, "acme")).call("list_sprites", "").text; !strings.HasPrefix(list, "No sprites") {
			t.Errorf("another organization has: %s", list)
		}
		req, err := http.NewRequestWithContext(s.ctx(), http.MethodPost, s.URL+"/mcp", nil)
		must(t, err)
		req.Host = "absent.localhost"
		resp, err := withHeader{"Authorization": {"Bearer " + s.Token}}.RoundTrip(req)
		must(t, err)
		if resp.Body.Close(); resp.StatusCode != http.StatusNotFound {
			t.Errorf("on the host of a machine that does not exist, /mcp gives %s", resp.Status)
		}
	})

	t.Run("a poll over stdio outlasts the server, a hibernation and a fork", func(t *testing.T) {
		user := useTools(t, &mcp.CommandTransport{Command: s.Command("mcp")})
		first := user.call("exec", `"sprite":"web","wait":"50ms","cmd":"echo a; until [ -e go ]; do sleep 0.05; done; echo b; exit 7"`)
		s.Restart()
		b.hibernate()
		b.fork("copy")
		for _, name := range []string{"web", "copy"} {
			user.call("file_write", `"sprite":%q,"path":"go","content":""`, name)
			last := user.call("exec_output", `"sprite":%q,"session_id":%q,"cursor":%q,"wait":"10m"`, name, first.SessionID, first.Cursor)
			if first.Stdout+last.Stdout != "a\nb\n" || *last.ExitCode != 7 {
				t.Errorf("in %s, the calls gave %q and %q", name, first.text, last.text)
			}
		}
	})

	t.Run("a lost command has no status", func(t *testing.T) {
		answer := useTools(t, overHTTP(s, s.Token, "")).hold(t.Context(), b, "sleep 1003")
		must(t, b.Destroy(s.ctx()))
		if a := <-answer; !a.failed || a.ExitCode != nil || !strings.Contains(a.text, "exit code is unknown") {
			t.Errorf("the call gave: %s", a.text)
		}
	})
}

func TestSlowMCPKeepsLongOutput(t *testing.T) {
	eachIsolation(t, func(t *testing.T, isolation string) {
		s := newPlainSite(t, roosttest.Options{Isolation: isolation})
		b, user := s.create("web"), useTools(t, overHTTP(s, s.Token, ""))
		const kept = 256 << 20
		written := int64(kept + 10<<20)
		if isolation == "vm" { // which is emulated
			written = 6 << 20
		}
		const line = "0123456789abcde"
		first := user.call("exec", `"sprite":"web","wait":0,"cmd":"until [ -e go ]; do sleep 0.05; done; yes %s | head -c %d; echo end; touch done"`, line, written)
		b.sh("touch go; until [ -e done ]; do sleep 0.05; done")

		last := user.call("exec_output", `"sprite":"web","session_id":%q,"cursor":%q,"wait":"10m"`, first.SessionID, first.Cursor)
		if len(last.Omitted) != 1 || !strings.HasPrefix(last.Stdout, line) || !strings.HasSuffix(last.Stdout, line+"\nend\n") {
			t.Fatalf("the call gave: %s", last.text)
		}
		gap := last.Omitted[0]
		end := gap.Offset + gap.Length
		if gap.Dropped != max(0, end-kept) || strings.Contains(last.Stdout, "are gone") != (gap.Dropped > 0) {
			t.Errorf("of %d bytes, it leaves out %+v", written, gap)
		}
		if got := user.call("file_read", `"sprite":"web","path":%q,"offset":%d,"length":16`, gap.File, end-gap.Dropped-16).Content; got != line+"\n" {
			t.Errorf("the last line that it has kept is %q", got)
		}
	})
}
