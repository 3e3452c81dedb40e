package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

// canned returns a client of a server that misbehaves in a way the real one cannot
// be made to.
func canned(t *testing.T, handler http.HandlerFunc) *client.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := client.New(server.URL+"/", "token")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNewRefusesWhatIsNoURL(t *testing.T) {
	for _, address := range []string{"", "localhost:7700", "127.0.0.1:7700", "ftp://host", "http://", "http://host?x=1"} {
		if _, err := client.New(address, "token"); err == nil {
			t.Errorf("%q was accepted", address)
		}
	}
}

func TestUnreachableServerKeepsSecrets(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	c, err := client.New(server.URL, "token")
	if err != nil {
		t.Fatal(err)
	}
	cmd := c.Machine("web").Command(t.Context(), "true")
	cmd.Env = []string{"KEY=secret"}
	if err := cmd.Run(); !errors.Is(err, client.ErrUnreachable) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestProxyPageIsAnError(t *testing.T) {
	c := canned(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<html>", http.StatusServiceUnavailable)
	})
	if err := c.Health(t.Context()); !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "503") {
		t.Errorf("got %v", err)
	}
}

func TestStreamMustComplete(t *testing.T) {
	for _, body := range []string{"", `{"type":"info"}`, `{"type":"error","error":"failed"}`, `{"type":"compl`} {
		c := canned(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		if _, err := c.Machine("web").Restore(t.Context(), "v1"); err == nil {
			t.Errorf("%q passed for success", body)
		}
	}
}

func TestListFollowsPages(t *testing.T) {
	c := canned(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("continuation_token") == "" {
			fmt.Fprint(w, `{"sprites":[{"name":"a"}],"has_more":true,"next_continuation_token":"more"}`)
		} else {
			fmt.Fprint(w, `{"sprites":[{"name":"b"}]}`)
		}
	})
	machines, err := c.ListMachines(t.Context(), client.ListOptions{})
	if err != nil || len(machines) != 2 || machines[1].Name != "b" {
		t.Errorf("got %+v, %v", machines, err)
	}
}
