package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestConsoleMachines(t *testing.T) {
	t.Parallel()
	s, _ := newEgressSite(t, "gvisor")
	u := s.consoleAs(s.Token)
	u.see("machines", "No machines yet")
	u.refused(http.StatusBadRequest, "Memory must be a size", "machines", "name", "web", "memory", "much")
	u.post("machines", "name", "web", "memory", "512M", "labels", "a, b")
	web := s.box("web")
	if info := web.info(); info.MemoryBytes != 512<<20 || !slices.Equal(info.Labels, []string{"a", "b"}) {
		t.Fatalf("the machine is %+v", info)
	}
	for _, step := range []func(consoleUser, box){consoleEgress, consolePorts, consoleWakesNothing, consoleHoldsToTheToken} {
		step(u, web)
	}
	u.refused(http.StatusBadRequest, "type the machine's name", "machines/web/destroy")
	u.post("machines/web/destroy", "confirm", "web")
	if names := s.site.names(); len(names) > 0 {
		t.Errorf("%v remain", names)
	}
}

func consoleEgress(u consoleUser, web box) {
	u.post("machines/web/egress/allow?target=c.test")
	web.wantPolicy("none", 0) // or that would have refused all else
	u.refused(http.StatusBadRequest, "exa..mple", "machines/web/egress/rule", "action", "allow", "target", "exa..mple")
	u.post("machines/web/egress/rule", "action", "allow", "target", "a.test:80,443, b.test")
	web.wantPolicy("machine", 2)
	const fetch = "curl -s --max-time 60 a.test; curl -s --max-time 60 c.test || true"
	web.want(fetch, "a.test")
	page := u.see("machines/web/egress", "a.test:80,443", "c.test", "Allow this", "80/tcp")
	allow := regexp.MustCompile(`action="([^"]*/egress/allow[^"]*)"`).FindAllStringSubmatch(page.html, -1)
	if len(allow) != 1 {
		u.t.Fatalf("the page offers to allow %q", allow)
	}
	u.post(allow[0][1])
	web.want(fetch, "a.testc.test")
	u.see("machines/web/egress", "Now allowed")
	u.post("machines/web/egress/remove?target=a.test:80,443")
	web.want("curl -s --max-time 60 a.test || echo refused", "refused")
	u.post("machines/web/egress/reset")
	web.wantPolicy("none", 0)
}

func consolePorts(u consoleUser, web box) {
	web.runWebApp(8080)
	u.see("machines/web/ports", web.info().PortURL(8080), "Private")
	u.post("machines/web/ports/access", "access", "public")
	u.see("machines/web/ports", "Anyone, with no sign-in")
	u.post("machines/web/ports/access", "access", "org_users")
	if got, want := web.info().URLSettings, (client.URLSettings{Auth: client.URLPrivate, PrivateAccess: "org_users"}); got != want {
		u.t.Errorf("the URL has %+v, want %+v", got, want)
	}

	link := u.post("machines/web/ports/share", "port", "8080", "duration", "1h").text
	shares, err := web.Shares(web.ctx())
	if err != nil || len(shares) != 1 || !strings.Contains(link, shares[0].URL+"/?roost_share=") {
		u.t.Fatalf("the shares are %+v, %v, and the dialog has %q", shares, err, link)
	}
	u.post("machines/web/ports/publish", "port", "8080")
	published, err := web.PublishedPorts(web.ctx())
	if err != nil || len(published) != 1 {
		u.t.Fatalf("the published ports are %+v, %v", published, err)
	}
	u.see("machines/web/ports", shares[0].ID, published[0].Host())
	u.post("machines/web/ports/share/" + shares[0].ID + "/revoke")
	u.post("machines/web/ports/publish/" + strconv.Itoa(published[0].HostPort) + "/revoke")
	u.see("machines/web/ports", "There is no share link", "No port is published")
}

// quietPages are those that show a machine without waking it.
var quietPages = []string{"machines", "machines/web", "machines/web/heading", "machines/web/ports", "machines/web/egress"}

func consoleWakesNothing(u consoleUser, web box) {
	u.post("machines/web/hibernate")
	for _, path := range quietPages {
		u.see(path, "Hibernated")
	}
	if state := web.info().State; state != client.Hibernated {
		u.t.Errorf("looking has left the machine %s", state)
	}
}

func consoleHoldsToTheToken(u consoleUser, web box) {
	as := func(name string, options client.TokenOptions) consoleUser {
		token, err := u.Client.CreateToken(u.ctx(), name, options)
		must(u.t, err)
		return u.consoleAs(token.Secret)
	}
	viewer, limited := as("viewer", client.TokenOptions{Role: "viewer"}), as("limited", client.TokenOptions{TokenLimits: client.TokenLimits{Prefix: "ci-"}})
	for _, path := range quietPages {
		if page := viewer.see(path, "web"); strings.Contains(page.html, "data-dialog") || strings.Contains(page.html, "/wake") {
			u.t.Errorf("%s offers a viewer an action: %s", path, page.html)
		}
	}
	limited.see("machines", "No machines yet")
	auditor := as("auditor", client.TokenOptions{TokenLimits: client.TokenLimits{Actions: []string{"audit"}}})
	if to := auditor.send(http.MethodGet, "/console").header.Get("Roost-Location"); to != "/console/default/audit" {
		u.t.Errorf("a token that cannot list machines starts at %q", to)
	}
	for _, action := range []string{"wake", "fork", "destroy", "ports/access", "ports/share", "egress/rule", "egress/reset"} {
		fields := []string{"names", "ci-copy", "confirm", "web", "access", "public", "duration", "1h", "target", "a.test", "action", "allow"}
		viewer.refused(http.StatusForbidden, "", "machines/web/"+action, fields...)
		limited.refused(http.StatusNotFound, "", "machines/web/"+action, fields...)
	}
	if info := web.info(); info.State != client.Hibernated || info.URLSettings.Auth != client.URLPrivate {
		u.t.Errorf("refused forms have left %+v", info)
	}
	log, err := u.Client.Audit(u.ctx(), client.AuditOptions{Operation: "machine.wake"})
	must(u.t, err)
	if len(log.Entries) != 2 || slices.ContainsFunc(log.Entries, func(e client.AuditEntry) bool {
		return e.Via != "console" || e.Outcome != "refused" || e.Source != "127.0.0.1"
	}) {
		u.t.Errorf("the audit log has %+v", log.Entries)
	}
}
