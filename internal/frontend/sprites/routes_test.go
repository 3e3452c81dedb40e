package sprites

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/roostvm/roost/internal/jsonapi"
)

const box = "/v1/sprites/box"

func TestRoutes(t *testing.T) {
	h := newHarness(t)
	h.run("EveryPrivateRouteNeedsAToken", testTokens)
	h.run("UnknownMachine", testUnknownMachine)
	h.run("UnknownRoutes", testUnknownRoutes)
	h.run("Create", testCreate)
	h.run("BadCreate", testBadCreate)
	h.run("OversizedBodiesAreRefusedUnread", testOversized)
	h.run("ForkAndPaging", testForkAndPaging)
	h.run("Labels", testLabels)
	h.run("Lifecycle", testLifecycle)
	h.run("Checkpoints", testCheckpoints)
	h.run("Timing", testTiming)
	h.run("BadPolicies", testBadPolicies)
	h.run("Files", testFiles)
	h.run("RenameCopyChmodChown", testEdits)
	h.run("BadEdits", testBadEdits)
	h.run("FileWatch", testFileWatch)
	h.run("MachineWatch", testMachineWatch)
	h.run("CheckAndUpgrade", testCheckAndUpgrade)
	h.run("Tar", testTar)
	h.run("InterruptedUpload", testInterruptedUpload)
	h.run("CutDownload", testCutDownload)
}

var wildcard = regexp.MustCompile(`\{\w+\}`)

func fill(r route, machine string) string {
	return r.method + " " + wildcard.ReplaceAllString(strings.ReplaceAll(r.path, "{name}", machine), "1")
}

func testTokens(h harness) {
	for _, r := range (&api{}).privateRoutes() {
		for _, credential := range []string{"", "Bearer", "Bearer wrong", "Basic " + h.server.Token} {
			req := h.request(fill(r, "box"), nil)
			req.Header.Set("Authorization", credential)
			h.send(req, http.StatusUnauthorized).has(`"error":"unauthorized"`)
		}
	}
	req := h.request("GET /healthz", nil)
	req.Header.Del("Authorization")
	h.send(req, http.StatusOK)
	h.call("GET /v1/server", "", http.StatusOK).has(`"isolation":"gvisor"`, `"hardware":{`)
}

// soundBody satisfies every route that judges its body before it looks for the machine.
const soundBody = `{"names":["copy"],"source":"a","dest":"b","path":"a","mode":"0644","uid":0,"cmd":"true","name":"a","signal":"HUP","port":80,"cpus":1,"duration":"1h"}`

func testUnknownMachine(h harness) {
	for _, r := range (&api{}).privateRoutes() {
		if !strings.HasPrefix(r.path, one) {
			continue
		}
		body := soundBody
		if strings.Contains(r.path, "/policy/") {
			body = "{}" // a policy refuses unknown fields
		}
		req := h.request(fill(r, "absent")+"?path=/x", strings.NewReader(body))
		if r.method == http.MethodGet && slices.ContainsFunc([]string{"/exec/{id}", "/watch", "/proxy"}, func(end string) bool { return strings.HasSuffix(r.path, end) }) {
			req = h.upgrade(req.URL.Path)
		}
		h.send(req, http.StatusNotFound).has(`"error":"not_found"`, "absent")
	}
}

func (h harness) upgrade(path string) *http.Request {
	req := h.request("GET "+path, nil)
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", "websocket")
	req.Header.Set("Sec-WebSocket-Version", "13")
	req.Header.Set("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	return req
}

func testUnknownRoutes(h harness) {
	h.send(h.upgrade(box+"/control"), http.StatusNotFound).has(`"error":"not_found"`)
	h.call("GET /v2/x", "", http.StatusNotFound).has(`"error":"not_found"`)
	h.call("DELETE /v1/sprites//box", "", http.StatusNotFound)
	a := h.call("PATCH "+box, "", http.StatusMethodNotAllowed).has(`"error":"method_not_allowed"`)
	if got := a.header.Get("Allow"); got != "GET, PUT, DELETE" || a.header.Get("Sprite-Version") != protocolVersion {
		h.Errorf("got the headers %v", a.header)
	}
}

func testCreate(h harness) {
	body := `{"name":"sized","config":{"ramMB":512,"cpus":1,"storage_gb":3,"region":"ord"},"runtime":"default",
		"environment":{"GREETING":"hello"},"wait_for_capacity":true,"processes":100}`
	h.call("POST /v1/sprites", body, http.StatusCreated).
		has(`"memory_bytes":536870912`, `"storage_gb":3`, `"cpus":1`, `"processes":100`, `"labels":[]`, `"status":"running"`)
	h.call("POST "+shell("sized", "echo $GREETING"), "", http.StatusOK).has("\x01hello\n")
	h.call("POST /v1/sprites", body, http.StatusConflict).has("already exists")
	h.call("DELETE /v1/sprites/sized", "", http.StatusNoContent)
	h.call("GET /v1/sprites/sized", "", http.StatusNotFound)
}

func testBadCreate(h harness) {
	for body, want := range map[string]string{
		``:                                 "not a valid name",
		`{"name":"Bad_Name"}`:              "lowercase letters",
		`{"name":"bad"`:                    "not valid JSON",
		`[]`:                               "JSON object",
		`{"name":"bad","cpus":"two"}`:      "cpus",
		`{"name":"bad","cpus":-1}`:         "cpus cannot be -1",
		`{"name":"bad","disk_bytes":1e30}`: "disk_bytes",
		`{"name":"bad","memory_bytes":1}`:  "must be between",
		`{"name":"bad","image":"none"}`:    "no image",
		`{"name":"bad","config":{"ram_mb":17592186044928}}`: "config.ram_mb cannot be", // wraps around to 512 MiB
	} {
		h.call("POST /v1/sprites", body, http.StatusBadRequest).has(want)
	}
	h.call("GET /v1/sprites?prefix=bad", "", http.StatusOK).has(`"sprites":[]`, `"has_more":false`)
}

// raw sends the head of a request and a part of its body.
func (h harness) raw(line string, length int64, body string) *net.TCPConn {
	h.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(h.server.URL, "http://"))
	if err != nil {
		h.Fatal(err)
	}
	h.Cleanup(func() { conn.Close() })
	const format = "%s HTTP/1.1\r\nHost: roost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(conn, format, line, h.server.Token, length, body); err != nil {
		h.Fatal(err)
	}
	return conn.(*net.TCPConn)
}

func (h harness) wantStatus(conn net.Conn, status int) {
	h.Helper()
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		h.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		h.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != status {
		h.Errorf("got %s, want %d", resp.Status, status)
	}
}

func testOversized(h harness) {
	h.wantStatus(h.raw("POST /v1/sprites", jsonapi.MaxBody+1, ""), http.StatusRequestEntityTooLarge)
	h.wantStatus(h.raw("PUT "+box+"/fs/write?path=huge", 1<<50, ""), http.StatusRequestEntityTooLarge)
	h.send(h.request("POST /v1/sprites", io.LimitReader(zeros{}, jsonapi.MaxBody+1)), http.StatusRequestEntityTooLarge)
}

func testForkAndPaging(h harness) {
	h.create("page-a")
	h.call("POST /v1/sprites/page-a/fork", `{"names":["page-b","page-c"]}`, http.StatusCreated).has(`"parent":"page-a"`)
	h.call("POST /v1/sprites/page-a/fork", `{"names":["page-d","page-b"]}`, http.StatusConflict)
	h.call("POST /v1/sprites/page-a/fork", `{}`, http.StatusBadRequest)
	h.call("POST /v1/sprites/page-a/fork", `{"names":["page-d"],"checkpoint":"v1"}`, http.StatusBadRequest).has("/checkpoints/ID/fork")

	var names []string
	for token, pages := "", 1; ; pages++ {
		page := decode[spritePage](h.T, h.call("GET /v1/sprites?prefix=page-&max_results=2&continuation_token="+token, "", http.StatusOK).body)
		names = append(names, jsonapi.Convert(page.Sprites, func(s sprite) string { return s.Name })...)
		if page.Running < 3 || !reflect.DeepEqual(page.counts, page.Org) {
			h.Errorf("the counts are %+v and %+v", page.counts, page.Org)
		}
		if token = page.Next; !page.HasMore || pages > 2 {
			break
		}
	}
	if want := []string{"page-a", "page-b", "page-c"}; !slices.Equal(names, want) {
		h.Errorf("got %v, want %v", names, want)
	}
	h.call("GET /v1/sprites?max_results=100", "", http.StatusOK)
	h.call("GET /v1/sprites?max_results=-1", "", http.StatusBadRequest)
}

func testLabels(h harness) {
	h.call("PUT "+box, `{"labels":["a","b"]}`, http.StatusOK).has(`"labels":["a","b"]`)
	h.call("PUT "+box, `{"url_settings":{"auth":"sprite"}}`, http.StatusOK).has(`"labels":["a","b"]`)
	h.call("PUT "+box, `{"clear_labels":true}`, http.StatusOK).has(`"labels":[]`)
	h.call("PUT "+box, `{"labels":["c"]}`, http.StatusOK)
	h.call("PUT "+box, `{"labels":[]}`, http.StatusOK).has(`"labels":[]`)
}

func testLifecycle(h harness) {
	const path = "/v1/sprites/sleeper"
	h.create("sleeper")
	h.call("POST "+path+"/pause", "", http.StatusOK).has(`"status":"warm"`, `"state":"paused"`)
	resp, err := http.DefaultTransport.RoundTrip(h.request("HEAD "+path+"/exec", nil))
	if err != nil || resp.Header.Get("Sprite-Version") == "" {
		h.Fatalf("HEAD gave %v, %v", resp, err)
	}
	resp.Body.Close()
	h.call("GET "+path, "", http.StatusOK).has(`"state":"paused"`)
	h.call("POST "+path+"/hibernate", "", http.StatusOK).has(`"status":"cold"`, `"state":"hibernated"`)
	h.call("POST "+path+"/wake", "", http.StatusOK).has(`"state":"running"`)
	h.call("POST "+path+"/stop", "", http.StatusOK).has(`"status":"cold"`, `"state":"stopped"`)

	h.call("GET "+path+"/exec", "", http.StatusOK).has(`"sessions":[]`)
	h.call("POST "+path+"/exec/1/kill", "", http.StatusNotFound)
	h.send(h.upgrade(path+"/exec/1?attachment=a&offset=0"), http.StatusGone)
	h.call("GET "+path, "", http.StatusOK).has(`"state":"stopped"`)

	h.call("POST "+path+"/restart", "", http.StatusOK).has(`"sprite_name":"sleeper"`, `"state":"running"`)
	h.call("GET "+path+"/events", "", http.StatusOK).has(`"events":[]`)
}

func testCheckpoints(h harness) {
	const path = "/v1/sprites/saver"
	h.create("saver")
	h.call("GET "+path+"/checkpoints", "", http.StatusOK).has("[]")
	h.call("POST "+path+"/checkpoint", "", http.StatusOK).has(`"data":"  ID: v1"`, `"type":"complete"`)
	h.call("POST "+path+"/checkpoint", `{"comment":"second","memory":true}`, http.StatusOK)
	h.call("GET "+path+"/checkpoints/v2", "", http.StatusOK).has(`"comment":"second"`, `"memory":true`, `"source_id":"v1"`)
	h.call("POST "+path+"/checkpoints/v9/restore", "", http.StatusNotFound)
	h.call("POST "+path+"/checkpoints/v1/restore", "", http.StatusOK).has(`"undo":{"id":"auto-`)
	h.call("GET "+path+"/checkpoints", "", http.StatusOK).has(`"id":"v1"`, `"id":"v2"`).lacks("auto-")
	h.call("GET "+path+"/checkpoints?includeAuto=true", "", http.StatusOK).has(`"is_auto":true`)
	h.call("GET "+path+"/checkpoints?history=v1", "", http.StatusOK).has(`"id":"v2"`).lacks(`{"id":"v1"`)
	h.call("DELETE "+path+"/checkpoints/v2", "", http.StatusNoContent)
	h.call("DELETE "+path+"/checkpoints/v2", "", http.StatusNotFound)
}

func testFiles(h harness) {
	const files = box + "/fs/"
	h.call("PUT "+files+"write?workingDir=/tmp&path=made/.keep&mkdirParents=false", "", http.StatusOK).has(`"size":0`)
	h.call("DELETE "+files+"delete?path=/tmp/made/.keep", "", http.StatusOK).has(`"deleted":["/tmp/made/.keep"]`, `"count":1`)
	h.call("GET "+files+"list?path=/tmp/made", "", http.StatusOK).has(`"entries":[]`)
	h.call("GET "+files+"stat?path=/tmp/made", "", http.StatusOK).has(`"isDir":true`)

	h.call("PUT "+files+"write?path=/tmp/made/run&mode=0755", "text", http.StatusOK).has(`"mode":"0755"`, `"size":4`)
	h.call("GET "+files+"list?path=/tmp/made/run", "", http.StatusOK).has(`"name":"run"`, `"count":1`)
	if got := h.call("GET "+files+"read?path=/tmp/made/run", "", http.StatusOK).body; got != "text" {
		h.Errorf("read %q", got)
	}
	h.call("GET "+files+"read?path=/proc/version", "", http.StatusOK).has("Linux")

	h.call("GET "+files+"read?path=/tmp/made/none", "", http.StatusNotFound).has(`"code":"ENOENT"`, `"path":"/tmp/made/none"`)
	h.call("GET "+files+"read?path=/tmp/made", "", http.StatusBadRequest).has(`"code":"EISDIR"`)
	h.call("DELETE "+files+"delete?path=/tmp/made", "", http.StatusConflict).has(`"code":"ENOTEMPTY"`)
	h.call("PUT "+files+"write?path=/etc/mine", "x", http.StatusForbidden).has(`"code":"EACCES"`)
	h.call("PUT "+files+"write?path=/etc/mine&asRoot=true", "x", http.StatusOK)
	h.call("PUT "+files+"write?path=x&mode=999", "", http.StatusBadRequest)
	h.call("GET "+files+"read", "", http.StatusBadRequest)
	h.call("DELETE "+files+"delete?path=/tmp/made&recursive=true", "", http.StatusOK).has(`"count":2`)
}

func testTar(h harness) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.AddFS(fstest.MapFS{"sub/file": {Data: []byte("packed"), Mode: 0o644}, "sub": {Mode: fs.ModeDir | 0o755}}), w.Close()); err != nil {
		h.Fatal(err)
	}
	h.call("PUT "+box+"/fs/tar?path=tree", archive.String(), http.StatusNoContent)
	h.call("GET "+box+"/fs/tar?path=tree", "", http.StatusOK).has("sub/file", "packed")
	h.call("PUT "+box+"/fs/tar?path=tree", "not an archive", http.StatusBadRequest)
	h.call("GET "+box+"/fs/tar?path=no-tree", "", http.StatusNotFound)
}

func testInterruptedUpload(h harness) {
	const write = "PUT " + box + "/fs/write?path=upload/kept"
	h.call(write, "old", http.StatusOK)
	conn := h.raw(write, 1000, "only a part")
	if err := conn.CloseWrite(); err != nil {
		h.Fatal(err)
	}
	h.wantStatus(conn, http.StatusBadRequest)
	h.eventually("the temporary file is gone", func() bool {
		return strings.Contains(h.call("GET "+box+"/fs/list?path=upload", "", http.StatusOK).body, `"count":1`)
	})
	if got := h.call("GET "+box+"/fs/read?path=upload/kept", "", http.StatusOK).body; got != "old" {
		h.Errorf("the file holds %q", got)
	}
}

func testCutDownload(h harness) {
	h.create("cut")
	h.call("POST "+shell("cut", "mkdir d && truncate -s 1G d/big"), "", http.StatusOK).has("\x03\x00")
	var bodies []io.Reader
	for _, route := range []string{"read?path=d/big", "tar?path=d"} {
		resp, err := http.DefaultTransport.RoundTrip(h.request("GET /v1/sprites/cut/fs/"+route, nil))
		if err != nil || resp.StatusCode != http.StatusOK {
			h.Fatalf("got %v, %v", resp, err)
		}
		defer resp.Body.Close()
		bodies = append(bodies, resp.Body)
	}
	h.call("DELETE /v1/sprites/cut", "", http.StatusNoContent)
	for _, body := range bodies {
		if n, err := io.Copy(io.Discard, body); err == nil {
			h.Errorf("a download ended cleanly after %d bytes", n)
		}
	}
}
