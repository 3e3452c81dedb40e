package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

// olderServer has only routes of earlier versions, and like those ignores what it does not know.
func olderServer(t *testing.T) *client.Client {
	t.Helper()
	return canned(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/sprites/web/fork":
			fmt.Fprint(w, `{"sprites":[{"name":"copy"}]}`)
		case "/v1/sprites":
			fmt.Fprint(w, `{"sprites":[{"name":"web"}]}`)
		case "/v1/audit":
			fmt.Fprint(w, `{"entries":[{"id":2,"via":"api"},{"id":1,"via":"api"}]}`)
		default:
			http.Error(w, `{"error":"not_found","message":"the API has no route"}`, http.StatusNotFound)
		}
	})
}

func TestAnOlderServerNeverForksThePresentForACheckpoint(t *testing.T) {
	m := olderServer(t).Machine("web")
	for id, want := range map[string]error{"": nil, client.Current: nil, "v1": client.ErrNotFound} {
		if _, err := m.Fork(t.Context(), client.ForkOptions{Names: []string{"copy"}, Checkpoint: id}); !errors.Is(err, want) {
			t.Errorf("a fork at %q gives %v, want %v", id, err, want)
		}
	}
}

func TestAnOlderServerReportsNoTiming(t *testing.T) {
	timing := client.Timing{Steps: []client.TimingStep{{Name: "of an earlier call"}}}
	copies, err := olderServer(t).Machine("web").Fork(client.WithTiming(t.Context(), &timing), client.ForkOptions{Names: []string{"copy"}})
	if err != nil || len(copies) != 1 || timing.Steps != nil {
		t.Errorf("got %v, %+v, %v", copies, timing, err)
	}
}

func TestAListFilterThatWasIgnoredIsAnError(t *testing.T) {
	c := olderServer(t)
	for options := range map[client.MachinePageOptions]bool{
		{Search: "x"}: true, {Labels: &[]string{"ci"}}: true, {State: client.Stopped}: true, {Skip: 1}: true, {Count: true}: true,
	} {
		if page, err := c.ListMachinePage(t.Context(), options); !strings.Contains(fmt.Sprint(err), "too old") || len(page.Machines) > 0 {
			t.Errorf("%+v gives %+v, %v", options, page, err)
		}
	}
	if page, err := c.ListMachinePage(t.Context(), client.MachinePageOptions{Prefix: "w"}); err != nil || len(page.Machines) != 1 {
		t.Errorf("a prefix gives %+v, %v", page, err)
	}
}

func TestAnAuditFilterThatWasIgnoredIsAnError(t *testing.T) {
	c := olderServer(t)
	for options, ignored := range map[client.AuditOptions]bool{{}: false, {Via: "API"}: false, {Via: "ssh"}: true, {After: 1}: true} {
		page, err := c.Audit(t.Context(), options)
		if ignored && !strings.Contains(fmt.Sprint(err), "too old") || !ignored && len(page.Entries) != 2 {
			t.Errorf("%+v gives %+v, %v", options, page, err)
		}
	}
}
