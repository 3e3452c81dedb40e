package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// TestJournal lives one day on a server, and then reads what it has kept of it.
func TestJournal(t *testing.T) {
	t.Parallel()
	// The server is on this loopback, as the webhook's endpoint is. No guest dials out.
	resolver, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer resolver.Close()
	s := newPlainSite(t, roosttest.Options{Args: []string{"--resolver", resolver.LocalAddr().String()}})
	ctx := s.ctx()
	hook := newHookEndpoint(s)
	holder := func(name string, options client.TokenOptions) (*client.Client, string) {
		token, err := s.Client.CreateToken(ctx, name, options)
		must(t, err)
		c, err := client.New(s.URL, token.Secret)
		must(t, err)
		t.Cleanup(c.CloseIdleConnections)
		return c, token.Secret
	}
	_, err = s.Client.AddMember(ctx, "dev@example.com", "viewer")
	must(t, err)
	viewer, viewerToken := holder("laptop", client.TokenOptions{Email: "dev@example.com"})
	scoped, _ := holder("ci", client.TokenOptions{TokenLimits: client.TokenLimits{Prefix: "ci-"}})
	followed, followedByScoped := followEvents(s, s.Client), followEvents(s, scoped)

	const secret = "hunter2"
	web := s.createWith("web", client.MachineOptions{Env: map[string]string{"KEY": secret}})
	cmd := web.Command(ctx, "sh", "-c", "exit 3", secret)
	cmd.Env = []string{"KEY=" + secret}
	if err := cmd.Run(); status(err) != 3 {
		t.Fatal(err)
	}
	must(t, web.Files().WriteFile(ctx, "=cmd\n\x1b[2J", []byte(secret), 0o644))
	_, _ = web.Files().ReadFile(ctx, "/missing")
	_, _ = web.Dial(ctx, 9)
	must(t, web.NetworkPolicy().Set(ctx, client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "good.test", Action: "allow"}}}))
	web.sh("getent ahostsv4 bad.test.; sprite-env checkpoints create")
	web.restore("v1")
	must(t, web.SetPrivileges(ctx, client.Privileges{NoNewPrivileges: true}))
	web.fork("ci-copy").pause()
	must(t, s.box("ci-copy").Destroy(ctx))
	web.pause()
	web.sh("true")
	_ = viewer.Machine("web").Destroy(ctx)
	_, _ = scoped.Machine("web").Info(ctx)
	_, _ = scoped.Machine("ci-missing").Info(ctx)
	_ = s.Client.Machine(viewerToken).Destroy(ctx)
	stranger, _ := client.New(s.URL, "guess")
	_ = stranger.Machine("web").Destroy(ctx)
	stranger.CloseIdleConnections()
	sleeper := web.Command(ctx, "sleep", "1000")
	must(t, sleeper.Start())
	if page, err := s.Client.Audit(ctx, client.AuditOptions{Limit: 1, Outcome: "started"}); err != nil || page.Entries[0].Target != "sleep" {
		t.Errorf("a running command has the entry %+v, %v", page, err)
	}
	must(t, web.Destroy(ctx))
	_ = sleeper.Wait()

	t.Run("Metrics", func(t *testing.T) {
		scraper, _ := holder("prometheus", client.TokenOptions{TokenLimits: client.TokenLimits{Actions: []string{"metrics"}}})
		await(t, "a delivery has failed", func() bool { return hook.info().Failures > 0 })
		text, err := scraper.Metrics(ctx)
		must(t, err)
		if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("the linter says %v, %v", problems, err)
		}
		wantAll(t, text, `roost_machines{org="default",state="running"} 0`, `roost_wakes_total{from="paused",org="default"} 1`,
			`roost_api_requests_total{code="403",method="DELETE",route="/v1/sprites/{name}"} 1`,
			`roost_api_request_duration_seconds_count{method="POST",route="/v1/sprites"} 1`,
			`roost_webhook_deliveries_total{org="default",result="failed"}`, `roost_usage_cpu_seconds_total{org="default"}`,
			`roost_egress_refusals_total{reason="not_allowed"}`, `promhttp_metric_handler_errors_total{cause="gathering"} 0`,
			"\nroost_pool_free_bytes ", "\nroost_host_memory_available_bytes ", "\ngo_goroutines ", "\nprocess_open_fds ")
		if strings.Contains(text, "ci-copy") {
			t.Error("a machine's name is a label")
		}
	})

	await(t, "the command's end is audited", func() bool {
		page, err := s.Client.Audit(ctx, client.AuditOptions{Operation: "command", Outcome: "failed"})
		return err == nil && len(page.Entries) > 0
	})
	s.Kill() // that read has put all on the disk
	hook.down.Store(false)
	s.Restart()

	t.Run("Audit", func(t *testing.T) {
		out, err := s.Command("audit", "--limit", "0", "--json").Output()
		must(t, err)
		var entries []client.AuditEntry
		must(t, json.Unmarshal(out, &entries))
		var lines strings.Builder
		for _, e := range entries {
			delete(e.Detail, "duration")
			fmt.Fprintf(&lines, "%s/%s/%s %s %s %s [%s] %s/%s %v\n",
				e.Actor.Email, e.Actor.Token, e.Actor.Machine, e.Source, e.Operation, e.Machine, e.Target, e.Outcome, e.Error, e.Detail)
		}
		const admin = "/admin/ 127.0.0.1 "
		wantAll(t, lines.String(),
			admin+"webhook.create  [hook] ok/", admin+"member.add  [dev@example.com] ok/ map[role:viewer]",
			admin+"token.create  ["+client.TokenID(viewerToken)+"] ok/", admin+"machine.create web [] ok/",
			admin+"command.run web [sh] started/", admin+"command.run web [sh] ok/ map[exit_code:3",
			admin+"command.run web [sleep] failed/gone", admin+"file.read web [/missing] failed/ENOENT",
			admin+"port.proxy web [localhost:9] failed/", "/admin/web  checkpoint.create web [v1] ok/",
			admin+"checkpoint.restore web [v1] ok/", admin+`privileges.set web [] ok/ map[from:{} to:{"noNewPrivileges":true}]`,
			admin+"egress.set web [] ok/ map[added:allow good.test", admin+`machine.fork web [] ok/ map[names:["ci-copy"]]`,
			"dev@example.com/laptop/ 127.0.0.1 machine.destroy web [] refused/forbidden", "/ci/ 127.0.0.1 machine.get web [] refused/not_found")
		for _, unwanted := range []string{secret, viewerToken, hook.secret, "hook-path", "ci-missing", "// 127.0.0.1"} {
			if strings.Contains(lines.String()+s.Log(), unwanted) {
				t.Errorf("%q is in the audit log or the server's", unwanted)
			}
		}
		for flag, want := range map[string]string{"--csv": ",web,'=cmd [2J,ok,", "--since=1h": " web      =cmd [2J  ok "} {
			out, err := s.Command("audit", "--operation=file.write", "--outcome=ok", flag).Output()
			if err != nil || strings.Count(string(out), "\n") != 2 || !strings.Contains(string(out), want) {
				t.Errorf("%s gave %q, %v", flag, out, err)
			}
		}
	})

	t.Run("Events", func(t *testing.T) {
		must(t, s.create("ci-last").Destroy(ctx))
		ofScoped := []string{
			"machine.forked ci-copy", "machine.paused ci-copy", "machine.destroyed ci-copy", "machine.created ci-last", "machine.destroyed ci-last",
		}
		ofAll := slices.Concat([]string{"machine.created web", "egress.refused web", "checkpoint.created web", "checkpoint.restored web"},
			ofScoped[:3], []string{"machine.paused web", "machine.running web", "machine.destroyed web"}, ofScoped[3:])
		followed.want(t, ofAll)
		followedByScoped.want(t, ofScoped)
		_, err := s.Client.TestWebhook(ctx, "hook")
		must(t, err)
		hook.want(t, ofAll)
		out, err := s.Command("events", "web", "--type=checkpoint.restored,machine.created", "--tail=1").Output()
		if err != nil || strings.Count(string(out), "\n") != 2 || !strings.Contains(string(out), "restored to v1") {
			t.Errorf("got %q, %v", out, err)
		}
	})

	t.Run("ShutdownKeepsTheLastEntry", func(t *testing.T) {
		must(t, s.Client.DeleteWebhook(ctx, "hook"))
		must(t, s.Stop())
		s.Restart()
		if page, err := s.Client.Audit(ctx, client.AuditOptions{Limit: 1}); err != nil || page.Entries[0].Operation != "webhook.delete" {
			t.Errorf("got %+v, %v", page, err)
		}
	})
}

func wantAll(t *testing.T, text string, pieces ...string) {
	t.Helper()
	if missing := slices.DeleteFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) }); len(missing) > 0 {
		t.Errorf("these are missing:\n%s\nfrom:\n%s", strings.Join(missing, "\n"), text)
	}
}

// eventLog is the events that a reader has had, and the error that ended them.
type eventLog struct {
	mu    sync.Mutex
	lines []string
}

// add leaves out automatic checkpoints, which follow a pause only if nothing else does first.
func (l *eventLog) add(e client.OrgEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Detail["automatic"] != "true" {
		l.lines = append(l.lines, e.Type+" "+e.Machine)
	}
}

func (l *eventLog) want(t *testing.T, want []string) {
	t.Helper()
	var got []string
	await(t, "the last event has come", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		got = slices.Clone(l.lines)
		return len(got) >= len(want) || slices.Contains(got, want[len(want)-1])
	})
	if !slices.Equal(got, want) {
		t.Errorf("got the events %q, want %q", got, want)
	}
}

func followEvents(s *site, c *client.Client) *eventLog {
	log := &eventLog{}
	var reading sync.WaitGroup
	s.t.Cleanup(reading.Wait)
	reading.Go(func() {
		for e, err := range c.Events(s.t.Context(), client.EventOptions{After: new(int64), Follow: true}) {
			if err != nil {
				e.Type = err.Error()
			}
			log.add(e)
		}
	})
	return log
}

// hookEndpoint is down at first.
type hookEndpoint struct {
	eventLog
	site   *site
	secret string
	down   atomic.Bool
}

func newHookEndpoint(s *site) *hookEndpoint {
	h := &hookEndpoint{site: s}
	h.down.Store(true)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var payload struct{ Data client.OrgEvent }
		body, _ := io.ReadAll(r.Body)
		verifier, _ := standardwebhooks.NewWebhook(h.secret)
		if err := errors.Join(verifier.Verify(body, r.Header), json.Unmarshal(body, &payload)); err != nil {
			s.t.Error(err)
		}
		if payload.Data.Type != "webhook.ping" {
			h.add(payload.Data)
		}
	}))
	s.t.Cleanup(server.Close)
	out, err := s.Command("webhook", "create", "hook", server.URL+"/hook-path").Output()
	must(s.t, err)
	h.secret = strings.TrimSpace(string(out))
	return h
}

func (h *hookEndpoint) info() client.Webhook {
	hooks, err := h.site.Client.Webhooks(h.site.ctx())
	must(h.site.t, err)
	return hooks[0]
}
