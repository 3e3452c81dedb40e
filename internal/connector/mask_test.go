package connector

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

func stars(s string) string { return strings.Repeat("*", len(s)) }

func TestAnEchoedCredentialIsHidden(t *testing.T) {
	onBoth(t, func(r *rig) {
		for _, auth := range []Auth{{}, {Method: InBasic, Name: "dev"}, {Method: InQuery, Name: "k"}} {
			c := r.add(Options{Settings: Settings{Auth: auth}})
			var echo string
			r.handle(func(w http.ResponseWriter, req *http.Request) {
				echo = strings.TrimRight(req.Header.Get("Authorization")+req.URL.RawQuery, "=")
				h := w.Header()
				h.Set("Link", echo)
				w.WriteHeader(http.StatusEarlyHints)
				h.Set("Location", "https://other.example.com/?"+echo)
				h.Set("Set-Cookie", "session=opened")
				h.Set("Trailer", "X-Last")
				w.WriteHeader(http.StatusFound)
				fmt.Fprintf(w, "bad key: %s %s", echo, strings.ReplaceAll(key, "/", `\/`))
				h.Set("X-Last", echo)
			})
			got := r.do("GET " + api)
			r.arrived()
			if all := fmt.Sprint(got); strings.Contains(all, echo[len(echo)-12:]) || strings.Contains(all, "s3cr3t") || strings.Contains(all, "opened") ||
				!strings.HasPrefix(got.text, "bad key: ") || !strings.HasSuffix(got.Trailer.Get("X-Last"), "********") {
				r.Errorf("%+v: the guest got %s", auth, all)
			}
			_, err := r.Delete(r.Context(), org, c.ID)
			r.must(err)
		}

		r.add(Options{})
		r.handle(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Encoding", req.URL.RawQuery)
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = w.Write(gzipped("bad key: " + key + "\n"))
		})
		for encoding, want := range map[string]string{"gzip": "sent the credential back", "br": "not asked for"} {
			if got := r.do("GET " + api + "?" + encoding); got.StatusCode != http.StatusBadGateway || !strings.Contains(got.text, want) {
				r.Errorf("%s: the guest got %v", encoding, got)
			}
		}
	})
}

func TestAMalformedAnswerIsNotQuoted(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.add(Options{Settings: Settings{Auth: Auth{Method: InQuery, Name: "k"}}})
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "%s\r\n\r\n", req.RequestURI)
		_ = conn.Close()
	})
	if got := r.do("GET " + api); got.StatusCode != http.StatusBadGateway || strings.Contains(got.text, "k=") {
		t.Errorf("the guest got %v", got)
	}
}

func TestWhatFollowsAnAnswerIsNotLogged(t *testing.T) {
	defer log.SetOutput(log.Writer())
	r := newRig(t, false)
	r.add(Options{})
	closed := make(chan struct{})
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 204 No Content\r\n\r\n%s", req.Header.Get("Authorization"))
		_, _ = io.Copy(io.Discard, conn)
		closed <- struct{}{}
	})
	for _, filtered := range []bool{false, true} {
		var logged bytes.Buffer
		if log.SetOutput(&logged); filtered {
			log.SetOutput(WithoutAnswers(&logged))
		}
		r.do("GET " + api)
		<-closed
		if log.Print("other lines stay"); strings.Contains(logged.String(), key) == filtered || !strings.Contains(logged.String(), "stay") {
			t.Errorf("filtered %v: the log has %q", filtered, &logged)
		}
	}
}

// sink is a ResponseWriter that keeps its body.
type sink struct {
	http.ResponseWriter
	bytes.Buffer
}

func (s *sink) Write(p []byte) (int, error) { return s.Buffer.Write(p) }
func (*sink) Header() http.Header           { return nil }
func (*sink) Flush()                        {}

func TestACredentialThatIsSplitIsFound(t *testing.T) {
	t.Parallel()
	text := "before " + key + " after"
	for cut := 1; cut < len(text); cut++ {
		synctest.Test(t, func(t *testing.T) {
			var out sink
			a := newAnswer(&out, &http.Request{})
			a.mask, a.complete = newMask(key, ""), true
			fmt.Fprint(a, text[:cut])
			fmt.Fprint(a, text[cut:])
			if a.finish(); out.String() != "before "+stars(key)+" after" {
				t.Errorf("cut at %d: %q", cut, &out)
			}
		})

		guard := newGzipGuard(iotest.OneByteReader(bytes.NewReader(gzipped(text[:cut], text[cut:]))), newMask(key, ""), func() {})
		passed, err := io.ReadAll(guard)
		var plain []byte
		if z, err := gzip.NewReader(bytes.NewReader(passed)); err == nil {
			plain, _ = io.ReadAll(z)
		}
		if !errors.Is(err, errEchoed) || len(plain) > len("before ") {
			t.Errorf("cut at %d: gzip passed %q, then %v", cut, plain, err)
		}
	}
	if m := newMask(key, ""); m.unsure([]byte(" "+key[:6])) != m.unsure([]byte(" wrong1")) {
		t.Error("what is held back tells a right guess from a wrong one")
	}
}
