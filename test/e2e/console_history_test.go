package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func (a consoleAnswer) wantNone(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(a.html, text) {
			t.Errorf("there is %q in: %s", text, a.text)
		}
	}
}

func testHistoryPages(t *testing.T, s *site) {
	const tree = "machines/ci-web/history"
	b, u := s.create("ci-web"), s.consoleAs(s.Token)
	u.see(tree, "No checkpoints yet", "Created with the image base")
	b.sh("echo one | tee kept lost")
	u.post(tree, "comment", markup)
	must(t, b.Command(b.ctx(), "sh", "-c", `echo two >kept; rm lost; touch "$0" "$(printf 'a\nb\377')"; mkdir /var/tmp/many; cd /var/tmp/many; seq 600 | xargs touch`, markup).Run())
	u.post(tree+"/v1/fork", "names", "other")
	b.hibernate()

	u.see(tree, "2 checkpoints · 1 fork", "v1 "+markup, "auto-1 Before sleeping automatic", "other Running forked at v1")
	u.see("machines/other/history", "Forked from ci-web at v1")
	u.see(tree+"/diff?from=v1&path=/home", "From v1 to now", "2 added · 1 changed · 1 deleted", markup, `a\nb\xff`, "Deleted /home/sprite/ lost")
	u.see(tree+"/diff?from=v1&to=auto-1", "in the first 500", "roost checkpoint diff ci-web v1 auto-1")
	u.see(tree+"/diff?from=v1&path=home", "must be an absolute one", "Compare")
	u.see(tree+"/v1/restore", markup, "The machine boots", "can be undone")
	u.see(tree + "?page=99&open=nothing")
	u.refused(http.StatusNotFound, "no checkpoint", tree+"/v9/restore")
	u.refused(http.StatusConflict, "already exists", tree+"/v1/fork", "names", "other")

	viewer := s.consoleAs(s.issue(client.TokenOptions{Role: "viewer"}).token.Secret)
	viewer.see(tree, "auto-1").wantNone(t, "data-dialog", "/diff", "/delete")
	viewer.refused(http.StatusForbidden, "checkpoint", tree+"/v1/delete")
	s.consoleAs(s.limited(client.TokenLimits{Prefix: "ci-"}).token.Secret).see(tree, "0 forks").wantNone(t, "/other")
	if state := b.info().State; state != client.Hibernated {
		t.Errorf("its history has left the machine %s", state)
	}

	u.see("machines/ci-web/fork", "and running processes", "Copy only the disk")
	s.box("other").stop()
	u.see("machines/other/fork", "A copy boots").wantNone(t, "disk_only")

	must(t, b.Destroy(s.ctx()))
	u.see("machines/other/history", "Forked from ci-web at v1 since destroyed").wantNone(t, "machines/ci-web")
}

func testChartPages(t *testing.T, s *site) {
	b, u := s.create("busy"), s.consoleAs(s.Token)
	stats := func(span string) client.Stats {
		t.Helper()
		got, err := b.Stats(s.ctx(), client.StatsOptions{Range: span})
		must(t, err)
		return got
	}
	before := stats("")
	b.sh("head -c 64M /dev/urandom >/dev/shm/held; head -c 16M /dev/shm/held >file; sync")
	after := stats("")
	if after.Now.CPUs <= 0 || after.Now.MemoryBytes < before.Now.MemoryBytes+32<<20 || after.DiskUsedBytes < 16<<20 || after.Limits.MemoryBytes != 512<<20 {
		t.Errorf("the use went from %+v to %+v, with %d bytes on the disk", before.Now, after.Now, after.DiskUsedBytes)
	}
	u.see("machines/busy", "of 512 MiB", "Show as a table")

	b.hibernate()
	asleep := b.info()
	for _, span := range []string{"15m", "1h", "24h", "7d", "30d"} {
		got := stats(span)
		if got.Now.MemoryBytes != 0 || !slices.ContainsFunc(got.Samples, func(s client.Sample) bool { return s.RunningSeconds > 0 && s.CPUs > 0 }) {
			t.Errorf("over %s: %+v", span, got)
		}
		u.see("machines/busy/charts?range="+span, "Memory Hibernated")
	}

	_, err := s.Client.SetLimits(s.ctx(), client.LimitChange{Running: new(int64(7))})
	must(t, err)
	for _, query := range []string{"period=30d", "period=24h&sort=cpu", "period=7d&page=9"} {
		u.see("usage?"+query, "Cost", "EUR", "Running now 0 of 7", "busy")
	}
	u.see("usage?since=2020-01-01&until=2020-12-31", "Nothing was used", "Dec 2020")
	if a := u.send(http.MethodGet, "usage?since=2020-01-02&until=2020-01-01"); a.status != http.StatusBadRequest || !strings.Contains(a.text, "swap them") {
		t.Errorf("a period that ends before it begins: %d %s", a.status, a.text)
	}
	s.consoleAs(s.limited(client.TokenLimits{Prefix: "none"}).token.Secret).see("usage?period=7d", "Nothing was used", "Running now at most 7").wantNone(t, "busy")
	s.consoleAs(s.limited(client.TokenLimits{Actions: []string{"read"}}).token.Secret).see("machines/busy", "Details").wantNone(t, `id="charts"`)
	if now := b.info(); now.State != client.Hibernated || !now.Updated.Equal(asleep.Updated) {
		t.Errorf("its charts have changed the machine from %+v to %+v", asleep, now)
	}
}
