package traffic_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/client"
	pb "github.com/roostvm/roost/internal/frontend/e2b/envd/filesystempb"
)

const octetStream = "application/octet-stream"

var unsteady = regexp.MustCompile(`"(modifiedTime|watcherId)":"[^"]+"`)

// want checks an answer's status and its JSON, in which times and ids are "X".
func (r reply) want(t *testing.T, status int, body string) {
	t.Helper()
	compact := bytes.NewBuffer(nil)
	if json.Compact(compact, []byte(r.body)) != nil {
		compact = bytes.NewBufferString(r.body)
	}
	if got := unsteady.ReplaceAllString(compact.String(), `"$1":"X"`); r.status != status || got != body {
		t.Errorf("got %d %s, want %d %s", r.status, got, status, body)
	}
}

func (g *rig) awaitAudit(t *testing.T, e entrance, wanted func(client.AuditEntry) bool) (found client.AuditEntry) {
	t.Helper()
	until(t, "the entry is logged", func() bool {
		page, err := g.Client.Audit(t.Context(), client.AuditOptions{Machine: e.ID, Via: "e2b"})
		noError(t, err)
		i := slices.IndexFunc(page.Entries, wanted)
		if i >= 0 {
			found = page.Entries[i]
		}
		return i >= 0
	})
	return found
}

// testFiles covers what the Python SDK sends and reads, and the JavaScript SDK does not.
func testFiles(t *testing.T, g *rig, e entrance) {
	call := func(t *testing.T, method, body string) reply {
		t.Helper()
		return g.ask(t, "POST /filesystem.Filesystem/"+method, e.headers("Connect-Protocol-Version", "1"), body)
	}

	t.Run("a form has whole paths, and a polled watcher sees them", func(t *testing.T) {
		if r := call(t, "MakeDir", `{"path":"py"}`); r.status != http.StatusOK {
			t.Fatal(r)
		}
		call(t, "MakeDir", `{"path":"py"}`).want(t, http.StatusConflict, `{"code":"already_exists","message":"/home/user/py: file exists"}`)
		watcher := call(t, "CreateWatcher", `{"path":"py","recursive":true,"includeEntry":true,"allowNetworkMounts":true}`)
		watcher.want(t, http.StatusOK, `{"watcherId":"X"}`)
		call(t, "GetWatcherEvents", watcher.body).want(t, http.StatusOK, `{}`)

		const form = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"py/%22é\\\\\"\r\nContent-Type: text/plain\r\n\r\nfour\r\n--b--\r\n"
		const named = `"name":"\"é\\"`
		const path = `"path":"/home/user/py/\"é\\"`
		g.ask(t, "POST /files", e.headers("Content-Type", "multipart/form-data; boundary=b", "X-Metadata-Key", "Value"), form).
			want(t, http.StatusOK, `[{`+named+`,`+path+`,"type":"file","metadata":{"key":"Value"}}]`)
		const entry = `{` + named + `,"type":"FILE_TYPE_FILE",` + path + `,"size":"4","mode":420,"permissions":"-rw-r--r--",` +
			`"owner":"user","group":"user","modifiedTime":"X","metadata":{"key":"Value"}}`
		call(t, "ListDir", `{"path":"py"}`).want(t, http.StatusOK, `{"entries":[`+entry+`]}`)
		call(t, "GetWatcherEvents", watcher.body).want(t, http.StatusOK,
			`{"events":[{`+named+`,"type":"EVENT_TYPE_CREATE","entry":`+entry+`},{`+named+`,"type":"EVENT_TYPE_WRITE","entry":`+entry+`}]}`)
		call(t, "RemoveWatcher", watcher.body).want(t, http.StatusOK, `{}`)
	})

	t.Run("gzip goes both ways, and comes only when it alone is asked for", func(t *testing.T) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		noError(t, errorOf(io.WriteString(w, "squeezed")))
		noError(t, w.Close())
		g.ask(t, "POST /files?path=py/z", e.headers("Content-Type", octetStream, "Content-Encoding", "gzip"), packed.String()).
			want(t, http.StatusOK, `[{"name":"z","path":"/home/user/py/z","type":"file"}]`)
		g.ask(t, "GET /files?path=py/z", e.headers("Accept-Encoding", "gzip, deflate"), "").want(t, http.StatusOK, "squeezed")
		r := g.ask(t, "GET /files?path=py/z", e.headers("Accept-Encoding", "gzip"), "")
		unpacked, err := gzip.NewReader(strings.NewReader(r.body))
		noError(t, err)
		if text, err := io.ReadAll(unpacked); string(text) != "squeezed" || err != nil || r.header.Get("Content-Encoding") != "gzip" {
			t.Errorf("got %q, %v, with %v", text, err, r.header)
		}
		g.ask(t, "GET /files?path=py/no", e.headers("Accept-Encoding", "gzip"), "").
			want(t, http.StatusNotFound, `{"message":"/home/user/py/no: no such file or directory","code":404}`)
	})

	t.Run("a request beyond those that are served waits its turn", func(t *testing.T) {
		const served, body = 512, `{"path":"/"}`
		begin := func() *bufio.ReadWriter {
			conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
			noError(t, err)
			t.Cleanup(func() { conn.Close() })
			noError(t, errorOf(fmt.Fprintf(conn, "POST /filesystem.Filesystem/Stat HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: %s\r\nE2b-Sandbox-Port: 49983\r\n"+
				"X-Access-Token: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", e.ID, e.Envd, len(body))))
			return bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
		}
		hears := func(conn *bufio.ReadWriter, status int) {
			res, err := http.ReadResponse(conn.Reader, nil)
			noError(t, err)
			if res.Body.Close(); res.StatusCode != status {
				t.Fatalf("got %s, want %d", res.Status, status)
			}
		}
		finish := func(conn *bufio.ReadWriter) {
			noError(t, errors.Join(errorOf(conn.WriteString(body)), conn.Flush()))
			hears(conn, http.StatusOK)
		}
		var latest *bufio.ReadWriter
		for range served {
			latest = begin()
			hears(latest, http.StatusContinue)
		}
		waiting := begin()
		g.ask(t, "GET /health", e.headers(), "").want(t, http.StatusNoContent, "")
		finish(latest)
		hears(waiting, http.StatusContinue)
		finish(waiting)
	})

	t.Run("a refused upload is answered before its end", func(t *testing.T) {
		body, more := io.Pipe()
		defer more.Close()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.URL+"/files?path=a", body)
		noError(t, err)
		res, err := withHeaders{g.http, e.headers("Content-Type", "text/plain")}.Do(req)
		noError(t, err)
		defer res.Body.Close()
		if text, err := io.ReadAll(res.Body); res.StatusCode != http.StatusBadRequest || !strings.Contains(string(text), octetStream) || err != nil {
			t.Errorf("got %s: %s, %v", res.Status, text, err)
		}
	})

	t.Run("a watch has keepalives, and to stop it is no failure", func(t *testing.T) {
		c := pb.NewFilesystemClient(withHeaders{g.http, e.headers("Keepalive-Ping-Interval", "1")}, g.URL, connect.WithProtoJSON())
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		stream, err := c.WatchDir(ctx, &pb.WatchDirRequest{Path: "~/py"})
		noError(t, err)
		defer stream.Close()
		if !stream.Receive() || stream.Msg().GetStart() == nil || !stream.Receive() || stream.Msg().GetKeepalive() == nil {
			t.Errorf("got %v, %v", stream.Msg(), stream.Err())
		}
		stop()
		if end := g.awaitAudit(t, e, func(a client.AuditEntry) bool { return a.Target == "~/py" && a.Outcome != "started" }); end.Outcome != "ok" {
			t.Errorf("the log has %+v", end)
		}
	})
}

// signed returns the path and the query of a URL, as the SDKs sign them.
func signed(token, operation, path, user, expiration string) string {
	query, text := url.Values{"path": {path}}, strings.Join([]string{path, operation, user, token}, ":")
	if user != "" {
		query.Set("username", user)
	}
	if expiration != "" {
		query.Set("signature_expiration", expiration)
		text += ":" + expiration
	}
	sum := sha256.Sum256([]byte(text))
	query.Set("signature", "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
	return "/files?" + query.Encode()
}

// testSignedURLs takes a sandbox of another organization too.
func testSignedURLs(t *testing.T, g *rig, own, foreign entrance) {
	const name = "signed:write:root"
	later := fmt.Sprint(time.Now().Add(time.Hour).Unix())
	for _, e := range []entrance{own, foreign} {
		g.ask(t, "POST "+signed(e.Envd, "write", name, "", later), map[string]string{"Content-Type": octetStream}, e.ID).
			want(t, http.StatusOK, `[{"name":"`+name+`","path":"/home/user/`+name+`","type":"file"}]`)
	}
	read := signed(own.Envd, "read", name, "", "")
	ways := []map[string]string{
		{"Content-Type": octetStream},
		{"Content-Type": octetStream, "Host": "49983-" + own.ID + "." + own.Domain},
		own.headers("Content-Type", octetStream, "X-Access-Token", ""),
	}
	refused := func(route string, header map[string]string) {
		t.Helper()
		if r := g.ask(t, route, header, "lost"); r.status != http.StatusUnauthorized {
			t.Errorf("%s with %v: %d %s", route, header, r.status, r.body)
		}
	}
	for i, way := range ways {
		refused("GET /files?path="+name, way)
		refused("POST "+read, way)
		refused("POST "+strings.Replace(read, url.QueryEscape(name), "signed&username=root:read:", 1), way) // the same signed text
		refused("GET "+signed(own.Envd, "read", name, "", "1"), way)
		for _, token := range []string{"", own.ID, own.Traffic, g.Token} {
			refused("GET "+signed(token, "read", name, "", ""), way)
		}
		if i > 0 {
			refused("GET "+signed(foreign.Envd, "read", name, "", ""), way)
			refused("POST /filesystem.Filesystem/Stat"+strings.TrimPrefix(read, "/files"), way)
		}
		g.ask(t, "GET "+read, way, "").want(t, http.StatusOK, own.ID)
	}
	refused("GET "+read, own.headers("X-Access-Token", "wrong"))
	asRoot := map[string]string{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte("root:"))}
	g.ask(t, "GET "+signed(foreign.Envd, "read", name, "", ""), asRoot, "").want(t, http.StatusOK, foreign.ID)
	if a := g.awaitAudit(t, own, func(a client.AuditEntry) bool { return a.Target == name }); a.Detail["signed_url"] != "true" || a.Actor.Token != "key" {
		t.Errorf("the log has %+v", a)
	}
}
