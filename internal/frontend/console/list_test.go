package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
)

// listerOf answers as the API does, whose own tests are in internal/machine and test/e2e.
func listerOf(all []client.MachineInfo) machineLister {
	return func(_ context.Context, o client.MachinePageOptions) (client.MachinePage, error) {
		page, matches := client.MachinePage{Matching: map[client.State]int{}}, searchFor(o.Search)
		for _, m := range all {
			if !matches(append([]string{m.Name, m.Image}, m.Labels...)...) {
				continue
			}
			if page.Matching[m.State]++; o.State == "" || o.State == m.State {
				page.Machines = append(page.Machines, m)
			}
		}
		page.Machines = page.Machines[min(o.Skip, len(page.Machines)):min(o.Skip+o.Limit, len(page.Machines))]
		return page, nil
	}
}

func TestListing(t *testing.T) {
	var all []client.MachineInfo
	for i := range 1000 {
		all = append(all, client.MachineInfo{Name: fmt.Sprintf("m%03d", i), Image: "base", State: states[i%4], Labels: []string{fmt.Sprint("Team-", i%10)}})
	}
	for _, c := range []struct {
		search string
		state  client.State
		page   int
		want   string
	}{
		{"", "", 0, "page 1 of 40, 1000 match, 250 run: m000 to m024"},
		{"", "", 40, "page 40 of 40, 1000 match, 250 run: m975 to m999"},
		{"", "bogus", 41, "page 40 of 40, 1000 match, 250 run: m975 to m999"},
		{"", client.Paused, 2, "page 2 of 10, 250 match, 250 run: m101 to m197"},
		{" M99 ", "", 1, "page 1 of 1, 10 match, 2 run: m990 to m999"},
		{"team-2 m5 base", client.Running, 1, "page 1 of 1, 5 match, 5 run: m512 to m592"},
		{"nothing", "", 3, "page 1 of 1, 0 match, 0 run:"},
	} {
		l, err := newListing(t.Context(), listerOf(all), c.search, c.state, c.page)
		if err != nil || l.empty {
			t.Fatalf("%q: %+v, %v", c.search, l, err)
		}
		got := fmt.Sprintf("page %d of %d, %d match, %d run:", l.page, l.pages, l.matching, l.byState[client.Running])
		if n := len(l.machines); n > 0 {
			got += " " + l.machines[0].Name + " to " + l.machines[n-1].Name
		}
		if got != c.want {
			t.Errorf("%q, %q, page %d: got %q, want %q", c.search, c.state, c.page, got, c.want)
		}
	}
}

func TestLongSearchKeepsItsField(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid", "message": "a search may have 256 bytes and 64 labels; ask for less"}`)
	}))
	defer refusing.Close()
	api, err := client.New(refusing.URL, "token", client.WithHTTPClient(refusing.Client()))
	if err != nil {
		t.Fatal(err)
	}
	list := func(search string) (*httptest.ResponseRecorder, error) {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/console/acme/machines?q="+search, nil)
		return w, listMachines(w, request{Request: r, console: &console{}, visitor: visitor{principal: auth.Principal{Org: "acme"}, api: api}})
	}

	search := strings.Repeat("x", 257)
	w, err := list(search)
	if err != nil || w.Code != http.StatusBadRequest {
		t.Fatalf("got %d, %v", w.Code, err)
	}
	for _, want := range []string{"That search is too long", `value="` + search + `"`} {
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("the page lacks %q:\n%s", want, w.Body)
		}
	}
	if _, err := list(""); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("a refusal without a search: got %v", err)
	}
}
