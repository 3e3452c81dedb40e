package mcp

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/relay"
)

type oneToken struct{}

func (oneToken) Check(_ context.Context, token string) (auth.Principal, error) {
	if !strings.HasPrefix(token, "good") {
		return auth.Principal{}, fault.New(fault.Unauthorized, "unknown token")
	}
	return auth.Principal{Org: "default", TokenID: token}, nil
}

func (oneToken) In(p auth.Principal, org string) (auth.Principal, error) {
	if org != "" {
		return p, fault.New(fault.NotFound, "no such organization")
	}
	return p, nil
}

func newHandler() *Handler {
	return New(Config{Tokens: oneToken{}, API: func(relay.Caller) *client.Client { return nil }, Log: slog.New(slog.DiscardHandler)})
}

func TestRequests(t *testing.T) {
	server := httptest.NewServer(newHandler().Before(http.NotFoundHandler()))
	defer server.Close()
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	notes := func(n int) string {
		return "[" + strings.Join(slices.Repeat([]string{`{"jsonrpc":"2.0","method":"notifications/initialized"}`}, n), ",") + "]"
	}
	for _, test := range []struct {
		name, header, value, body string
		status                    int
		answer                    string
	}{
		{"a proxy on loopback", "Host", "roost.example.com", ping, 200, `"result":{}`},
		{"its own origin", "Origin", server.URL, ping, 200, `"result":{}`},
		{"a session of an earlier server", "Mcp-Session-Id", "old", ping, 200, `"result":{}`},
		{"no token", "Authorization", "", ping, 401, "Authorization: Bearer"},
		{"a wrong token", "Authorization", "Bearer bad", ping, 401, "unknown token"},
		{"another organization", "Roost-Org", "acme", ping, 403, "no such organization"},
		{"another origin", "Origin", "http://web.localhost", ping, 403, "another origin"},
		{"a sandboxed page", "Origin", "null", ping, 403, "another origin"},
		{"a machine's page", "Sec-Fetch-Site", "same-site", ping, 403, "another origin"},
		{"a long body", "Other", "", ping + strings.Repeat(" ", maxBody), 413, "in parts"},
		{"a full batch", "Other", "", notes(maxBatch), 202, ""},
		{"a long batch", "Other", "", notes(maxBatch + 1), 413, "16 messages"},
		// The handler has no API to call.
		{"a panic", "Other", "", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_sprites"}}`, 200, "the server failed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+Path, strings.NewReader(test.body))
			check(t, err)
			req.Header = http.Header{"Authorization": {"Bearer good"}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
			req.Header.Set(test.header, test.value)
			req.Host = req.Header.Get("Host")
			resp, err := server.Client().Do(req)
			check(t, err)
			defer resp.Body.Close()
			answer, err := io.ReadAll(resp.Body)
			check(t, err)
			if resp.StatusCode != test.status || !strings.Contains(string(answer), test.answer) {
				t.Errorf("got %s: %s", resp.Status, answer)
			}
			want(t, resp.Header.Get("WWW-Authenticate") != "", test.status == http.StatusUnauthorized)
			want(t, resp.Header.Get("Mcp-Session-Id"), "")
		})
	}
}

type listedTool struct {
	Name, Title, Description  string
	InputSchema, OutputSchema *jsonschema.Schema
	Annotations               sdk.ToolAnnotations
}

func listTools(t *testing.T) map[string]listedTool {
	t.Helper()
	near, far := sdk.NewInMemoryTransports()
	_, err := newHandler().server.Connect(t.Context(), far, nil)
	check(t, err)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), near, nil)
	check(t, err)
	defer session.Close()
	tools := map[string]listedTool{}
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		var listed listedTool
		text, err := json.Marshal(tool)
		check(t, err)
		check(t, json.Unmarshal(text, &listed))
		tools[tool.Name] = listed
	}
	return tools
}

func TestToolsOfSprites(t *testing.T) {
	tools := listTools(t)
	// A star marks the read-only ones, and a question mark what is optional.
	for name, parameters := range map[string]string{
		"list_sprites*": "prefix? max_results? continuation_token?", "create_sprite": "name wait_for_capacity?", "destroy_sprite": "name",
		"exec": "sprite cmd? path? stdin? env? dir?", "exec_list*": "sprite", "exec_kill": "sprite session_id signal? timeout?",
		"checkpoint_create": "sprite comment?", "checkpoint_list*": "sprite",
		"checkpoint_get*": "sprite checkpoint_id", "checkpoint_restore": "sprite checkpoint_id",
		"service_list*": "sprite", "service_get*": "sprite service_name",
		"service_create": "sprite service_name cmd args? needs? http_port? duration?",
		"service_start":  "sprite service_name duration?", "service_stop": "sprite service_name timeout?",
		"service_logs*":       "sprite service_name lines? duration?",
		"policy_network_get*": "sprite", "policy_network_update": "sprite rules",
	} {
		t.Run(name, func(t *testing.T) {
			name, readOnly := strings.CutSuffix(name, "*")
			var required []string
			for parameter := range strings.FieldsSeq(parameters) {
				parameter, optional := strings.CutSuffix(parameter, "?")
				if !optional {
					required = append(required, parameter)
				}
				want(t, tools[name].InputSchema.Properties[parameter] != nil, true)
			}
			want(t, tools[name].InputSchema.Required, required)
			want(t, tools[name].Annotations.ReadOnlyHint, readOnly)
		})
	}
}

func wantPlain(t *testing.T, s *jsonschema.Schema) {
	t.Helper()
	if s.Type == "" || s.Ref != "" || len(s.AnyOf)+len(s.OneOf) > 0 || s.Type == "object" && len(s.Properties) == 0 {
		t.Errorf("a schema is not plain: %v", s)
	}
	if s.Type == "array" {
		wantPlain(t, s.Items)
	}
	for _, property := range s.Properties {
		wantPlain(t, property)
	}
}

func TestEveryToolIsPlainAndDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/mcp.md")
	check(t, err)
	docs := string(page)
	for name, tool := range listTools(t) {
		t.Run(name, func(t *testing.T) {
			wantPlain(t, tool.InputSchema)
			wantPlain(t, tool.OutputSchema)
			want(t, tool.Title != "" && tool.Description != "" && tool.Annotations.OpenWorldHint != nil, true)
			want(t, strings.Contains(docs, "`"+name+"`"), true)
			want(t, strings.Contains(docs, "`"+name+"`\\*"), tool.Annotations.ReadOnlyHint)
			want(t, strings.Contains(docs, "**`"+name+"`**"), *tool.Annotations.DestructiveHint)
			for parameter := range maps.Keys(tool.InputSchema.Properties) {
				if !strings.Contains(docs, "`"+parameter+"`") && !strings.Contains(docs, "`"+parameter+"?`") {
					t.Errorf("docs/mcp.md lacks %s", parameter)
				}
			}
		})
	}
}

func TestAdviceNamesTools(t *testing.T) {
	for message, wanted := range map[string]string{
		`machine "a" already exists; choose another name, or run: roost destroy a`: `machine "a" already exists; choose another name, or use the one that is there`,
		`there is no service "$1" in machine "a"`:                                  `there is no service "$1" in machine "a"; call service_list`,
		"the machine cannot read its disk; run: roost restart a":                   "the machine cannot read its disk; call restart_sprite",
		`there is no built-in image "x"; run: roost image list`:                    `there is no built-in image "x"; ask the user to run: roost image list`,
		"/app: is a directory":  "/app: is a directory; call file_list",
		"/x: permission denied": "/x: permission denied; to act as root, set as_root in a file tool, or use sudo in a command",
	} {
		want(t, inTermsOfTools(message), wanted)
	}
}

func TestAShutdownEndsTheWaitForACommand(t *testing.T) {
	stopping := make(chan struct{})
	close(stopping)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	call{Handler: &Handler{config: Config{Stopping: stopping}}}.stay(ctx, nil, nil, newTranscript())
	check(t, ctx.Err())
}
