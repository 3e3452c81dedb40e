package connector

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// stream opens a response that the upstream writes only as the test says, compressed or not.
func (r *rig) stream(path string, compressed bool) (write func(string), body *bufio.Reader) {
	r.Helper()
	parts := make(chan string)
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		var out io.Writer = w
		if w.Header().Set("Content-Type", "text/event-stream"); compressed {
			w.Header().Set("Content-Encoding", "gzip")
			out = gzip.NewWriter(w)
		}
		for {
			if z, ok := out.(*gzip.Writer); ok {
				_ = z.Flush()
			}
			w.(http.Flusher).Flush()
			select {
			case part := <-parts:
				fmt.Fprint(out, part)
			case <-req.Context().Done():
				return
			}
		}
	})
	resp, err := r.client.Do(r.request("GET "+api+path, nil, "Accept-Encoding: br, gzip, zstd"))
	r.must(err)
	r.Cleanup(func() { _ = resp.Body.Close() })
	var plain io.Reader = resp.Body
	if compressed {
		plain, err = gzip.NewReader(resp.Body)
		r.must(err)
	}
	return func(part string) { parts <- part }, bufio.NewReader(plain)
}

func (r *rig) wantNext(body io.Reader, want string) {
	r.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
		r.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func TestEventsPassAsTheyCome(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.add(Options{})
		for _, compressed := range []bool{false, true} {
			write, body := r.stream("/", compressed)
			for i := range 3 {
				event := fmt.Sprintf("data: %d\n\n", i)
				write(event)
				r.wantNext(body, event)
			}
			if !compressed {
				write("working...") // could begin a token
				r.wantNext(body, "working...")
			}
		}
		if got := r.arrived()[0].Header.Get("Accept-Encoding"); got != "gzip" {
			r.Errorf("the upstream may answer in %q", got)
		}
	})
}

func gzipped(parts ...string) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	for _, part := range parts {
		_, _ = z.Write([]byte(part))
		_ = z.Flush()
	}
	_ = z.Close()
	return b.Bytes()
}

func noise(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func TestBodiesAreUnchanged(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.add(Options{})
		r.handle(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			w.Header()["Content-Encoding"] = req.Header["Content-Encoding"]
			_, _ = w.Write(body)
		})
		whole := gzipped(string(noise(600<<10)), strings.Repeat("token", 200<<10), "end")
		for name, sent := range map[string][]byte{
			"gzip": whole, "two members": append(gzipped("a"), gzipped("b")...), "a first range": whole[:70_000], "a later range": whole[500:], "empty": nil,
		} {
			got := r.send(r.request("POST "+api, bytes.NewReader(sent), "Content-Encoding: gzip", "Accept-Encoding: gzip"))
			if got.text != string(sent) || got.Header.Get("Content-Encoding") != "gzip" {
				r.Errorf("%s: %d bytes came back as %d, with %v", name, len(sent), len(got.text), got.Header)
			}
		}
		large := noise(16 << 20)
		got := r.send(r.request("POST "+api, io.MultiReader(bytes.NewReader(large)), "Expect: 100-continue"))
		if sha256.Sum256([]byte(got.text)) != sha256.Sum256(large) {
			r.Errorf("%d bytes of unknown length came back as %d", len(large), len(got.text))
		}
	})
}

func TestARefusedUploadIsNotSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.add(Options{})
	r.handle(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
	body := bytes.NewReader(noise(1 << 20))
	if got := r.send(r.request("PUT "+api, body, "Expect: 100-continue")); got.StatusCode != http.StatusRequestEntityTooLarge || body.Len() != 1<<20 {
		t.Errorf("status %d, with %d bytes left to send", got.StatusCode, body.Len())
	}
}

func TestABrokenAnswerLooksBroken(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.add(Options{})
		r.handle(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, "half")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
		resp, err := r.client.Do(r.request("GET "+api, nil))
		if err == nil {
			defer resp.Body.Close()
			_, err = io.ReadAll(resp.Body)
		}
		if err == nil && resp.StatusCode != http.StatusBadGateway {
			r.Error("half an answer was taken for the whole")
		}
	})
}

func TestAChangeCutsWhatItForbids(t *testing.T) {
	onBoth(t, func(r *rig) {
		update := func(p Policy) {
			_, err := r.Update(r.Context(), org, "c", Update{Policy: &p})
			r.must(err)
		}
		r.add(Options{Name: "c"})
		for _, c := range []struct {
			name   string
			change func()
		}{
			{"a block", func() { update(Policy{AllowAll: true, Blocked: []string{"/events"}}) }},
			{"another prefix", func() { update(Policy{NamePrefix: "db"}) }},
			{"a lost label", func() {
				r.self.Store(&Machine{Org: org, Name: "web"})
				r.Review(org)
			}},
			{"deletion", func() {
				_, err := r.Delete(r.Context(), org, "c")
				r.must(err)
			}},
		} {
			r.self.Store(&Machine{Org: org, Name: "web", Labels: []string{"ci"}})
			update(Policy{AllowAll: true})
			r.client.CloseIdleConnections() // one may lead straight to the upstream
			write, body := r.stream("/events", false)
			update(Policy{Labels: []string{"ci"}, Blocked: []string{"/other"}})
			write("still here\n")
			r.wantNext(body, "still here\n")
			c.change()
			if _, err := body.ReadByte(); err == nil || err == io.EOF || strings.Contains(err.Error(), "deadline") {
				r.Errorf("after %s, the stream gave %v", c.name, err)
			}
		}
		r.handle(func(http.ResponseWriter, *http.Request) {})
		r.wantAuthorization("", "GET "+api)
	})
}

func TestWebSockets(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	r.add(Options{Name: "c"})
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("X-Echo", req.Header.Get("Authorization"))
		if conn, err := websocket.Accept(w, req, nil); err == nil {
			socket := websocket.NetConn(req.Context(), conn, websocket.MessageText)
			_, _ = io.Copy(socket, socket)
			_ = conn.CloseNow()
		}
	})
	ctx := r.request("GET "+api, nil).Context()
	conn, resp, err := websocket.Dial(ctx, "wss://api.example.com/", &websocket.DialOptions{HTTPClient: r.client}) //nolint:bodyclose // the connection has it
	r.must(err)
	defer conn.CloseNow() //nolint:errcheck // it has been cut
	if got := resp.Header.Get("X-Echo"); got != "Bearer "+stars(key) {
		t.Errorf("the upstream got, and sent back, %q", got)
	}
	socket := websocket.NetConn(ctx, conn, websocket.MessageText)
	fmt.Fprint(socket, "hello")
	r.wantNext(socket, "hello")
	_, err = r.Delete(ctx, org, "c")
	r.must(err)
	if _, _, err := conn.Read(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("after deletion, the socket gave %v", err)
	}
}
