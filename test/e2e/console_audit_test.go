package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
)

func testConsoleAudit(o orgConsole) {
	for range 50 { // a page of them
		o.refusal(http.StatusBadRequest, "email address")(o.Client.AddMember(o.ctx(), "nobody", ""))
	}
	made, _ := o.makeToken(o.member, "name", markup, "expires", "1h")
	created := o.wantFromConsole("token.create", "ok", "member@example.com")
	must(o.t, o.as(made.Secret).box("agent-web").Files().WriteFile(o.ctx(), "/tmp/"+markup, nil, 0o644))
	var written client.AuditPage
	await(o.t, "the entry", func() bool {
		var err error
		written, err = o.Client.Audit(o.ctx(), client.AuditOptions{Operation: "file.write", Outcome: "ok", Via: "api"})
		return err == nil && len(written.Entries) == 1
	})
	id, today := written.Entries[0].ID, written.Entries[0].Time.UTC().Format(time.DateOnly)
	for _, query := range []string{
		"", "user=member@example.com", "token=" + made.ID, "machine=agent-web", "operation=file&outcome=ok", "via=api&period=1h",
		"period=days&zone=UTC&from=" + today + "&to=" + today, fmt.Sprint("before=", id+1),
	} {
		wantAll(o.t, o.admin.see("audit?"+query, "file.write agent-web /tmp/"+markup).html, `href="/console/default/machines/agent-web"`)
	}
	for _, query := range []string{
		"user=viewer@example.com", "token=admin", "machine=db", "operation=token", "outcome=refused", "via=console", "period=days&to=2020-01-01", fmt.Sprint("before=", id),
	} {
		o.wantNone(o.admin.see("audit?"+query), "/tmp/")
	}
	o.admin.see(fmt.Sprint("audit/", id), "Target /tmp/"+markup, "Person member@example.com", "Token "+markup, "Way in API", "From 127.0.0.1")
	o.admin.see("audit", "Older")
	o.wantNone(o.admin.see("audit?before=3", "Latest"), "Older")
	for query, mistake := range map[string]string{
		"operation=file.wirte": "There is no operation", "via=web": "no way in", "period=days&from=2026-02-02&to=2026-02-01": "first day", "before=x": "names no entry",
	} {
		if a := o.admin.send(http.MethodGet, "audit?"+query); a.status != http.StatusBadRequest || !strings.Contains(a.text, mistake) {
			o.t.Errorf("%s gave %d: %s", query, a.status, a.text)
		}
	}

	if out, err := o.command("audit", "--operation", "machine.delete").CombinedOutput(); err != nil || !strings.Contains(string(out), `there is no operation "machine.delete"`) {
		o.t.Errorf("a misspelled operation gave %v: %s", err, out)
	}
	out, err := o.command("audit", "--via", "console", "--after", fmt.Sprint(created.ID-1)).Output()
	if err != nil || !strings.Contains(string(out), "token.create") || strings.Contains(string(out), "file.write") || strings.Contains(string(out), "member.add") {
		o.t.Errorf("--via and --after gave %v: %s", err, out)
	}
}
