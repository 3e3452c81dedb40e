package sprites

import (
	"bufio"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

// socketAt opens a WebSocket on which the client speaks first.
func (h harness) socketAt(path string) *peer {
	h.Helper()
	conn, _, err := websocket.Dial(h.Context(), h.server.URL+path, &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body
		HTTPHeader: http.Header{"Authorization": {"Bearer " + h.server.Token}},
	})
	if err != nil {
		h.Fatal(err)
	}
	h.Cleanup(func() { _ = conn.CloseNow() })
	return &peer{harness: h, conn: conn}
}

func testFileWatch(h harness) {
	const watch = box + "/fs/watch"
	h.call("PUT "+box+"/fs/write?path=/tmp/watched/old", "", http.StatusOK)
	p := h.socketAt(watch)
	p.text(`{"type":"unheard-of"}`)
	p.text(`{"type":"subscribe","paths":["watched"],"recursive":true,"workingDir":"/tmp"}`)
	if got := strings.TrimSpace(p.next()); got != `{"type":"subscribed","paths":["/tmp/watched"]}` {
		h.Fatalf("got %s", got)
	}
	// A subscription that fails spares the one before it.
	p.text(`{"type":"subscribe","paths":["/tmp/unwatched"]}`)
	p.until(`"code":"ENOENT"`)
	h.call("PUT "+box+"/fs/write?path=/tmp/watched/new", "four", http.StatusOK)
	for _, kind := range []string{"create", "write"} {
		e := decode[fileEventMessage](h.T, p.next())
		if want := (fileEventMessage{"event", "/tmp/watched/new", kind, e.Timestamp, 4, false}); e != want || e.Timestamp.IsZero() {
			h.Errorf("got %+v, want %+v", e, want)
		}
	}

	for message, want := range map[string]string{
		`{"type":"subscribe"}`:                   "paths to watch",
		`{"type":"subscribe","paths":"/tmp"}`:    "paths",
		`{"type":"subscribe","paths":["/root"]}`: "EACCES",
		`subscribe`:                              "not valid JSON",
	} {
		p := h.socketAt(watch)
		p.text(message)
		if got, code := p.rest(); len(got) != 1 || !strings.Contains(got[0], `"type":"error"`) || !strings.Contains(got[0], want) || code != 1000 {
			h.Errorf("%s gave %q and close code %d", message, got, code)
		}
	}
	h.call("GET "+watch, "", http.StatusBadRequest).has("WebSocket")
}

// watchStates returns a function that gives the stream's next line.
func (h harness) watchStates(query string) func() stateLine {
	h.Helper()
	ctx, cancel := context.WithTimeout(h.Context(), 3*patience)
	h.Cleanup(cancel)
	req := h.request("GET /v1/sprites?"+query, nil).WithContext(ctx)
	req.Header.Set("Accept", ndjson)
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		h.Fatalf("got %v, %v", resp, err)
	}
	h.Cleanup(func() { resp.Body.Close() })
	lines := bufio.NewScanner(resp.Body)
	return func() stateLine {
		h.Helper()
		if !lines.Scan() {
			h.Fatalf("the stream ended: %v", lines.Err())
		}
		h.conform(req, resp, lines.Bytes())
		return decode[stateLine](h.T, lines.Text())
	}
}

func testMachineWatch(h harness) {
	h.create("seen-a")
	h.call("POST /v1/sprites/seen-a/pause", "", http.StatusOK)
	next := h.watchStates("prefix=seen-")
	if first := next(); first.Name != "seen-a" || first.Status != "warm" || first.Org.Warm < 1 || first.LastWarmingAt.IsZero() {
		h.Errorf("the first line is %+v", first)
	}
	for range 2 { // one ends the list, and one comes of silence
		if line := next(); line.Type != "heartbeat" || line.Org.Name == "" {
			h.Errorf("got %+v in place of a heartbeat", line)
		}
	}
	h.call("GET /v1/sprites/seen-a", "", http.StatusOK).has(`"status":"warm"`)

	h.call("PUT /v1/sprites/seen-a", `{"labels":["no change of state"]}`, http.StatusOK)
	h.create("unseen")
	h.create("seen-b")
	if limited := h.watchStates("prefix=seen-&max_results=1"); limited().Name != "seen-a" || limited().Type != "heartbeat" {
		h.Error("max_results does not bound the first list")
	}
	h.call("POST /v1/sprites/seen-b/stop", "", http.StatusOK)
	h.call("POST /v1/sprites/seen-a/wake", "", http.StatusOK)
	h.call("DELETE /v1/sprites/seen-b", "", http.StatusNoContent)
	want := []string{"seen-b running", "seen-b cold", "seen-a running", "seen-b destroyed"}
	var got []string
	for len(got) < len(want) {
		if line := next(); line.Type == "" {
			got = append(got, line.Name+" "+line.Status)
		}
	}
	if !slices.Equal(got, want) {
		h.Errorf("got %q, want %q", got, want)
	}
}

func testCheckAndUpgrade(h harness) {
	const path = "/v1/sprites/checked"
	h.create("checked")
	h.call("GET "+path+"/check", "", http.StatusOK).has(`"sprite_name":"checked"`, `"status":"healthy"`).lacks("reason")
	h.call("POST "+path+"/pause", "", http.StatusOK)
	h.call("GET "+path+"/check", "", http.StatusOK).has(`"status":"healthy"`, "does not wake", `"state":"paused"`)
	h.call("POST "+path+"/upgrade", "", http.StatusOK).has(`"restarted":false`, `"state":"paused"`)
}
