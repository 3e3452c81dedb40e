package sprites

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

// refused reports whether err is set, and fails unless it blames the client.
func refused(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && fault.KindOf(err) != fault.Invalid {
		t.Fatalf("got %v, want an error of kind %s", err, fault.Invalid)
	}
	return err != nil
}

func FuzzExecQuery(f *testing.F) {
	for _, seed := range []string{
		"cmd=sh&cmd=-c&cmd=true&env=A%3Db&tty=true&rows=24&cols=80", "rows=65536", "timeout=-1s", "offset=-1",
		"env=%3Dx", "cmd=a%00b", "cmd=a;b", "session_id=3&cmd=&path=", "max_run_after_disconnect=5.0s", "attachment=%ff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		q, err := parseExecQuery(jsonapi.ParseParams(query))
		if refused(t, err) {
			return
		}
		c := q.command
		if c.Timeout < 0 || c.MaxRunAfterDisconnect < 0 || (q.attach.Offset != nil && *q.attach.Offset < 0) {
			t.Errorf("accepted a negative number: %+v", q)
		}
		if strings.Contains(strings.Join(slices.Concat(c.Args, c.Env), "")+c.Path+c.Dir, "\x00") {
			t.Errorf("accepted a NUL byte: %+v", c)
		}
		if len(q.attach.Client) > maxAttachmentName {
			t.Errorf("accepted the attachment %q", q.attach.Client)
		}
	})
}

func FuzzFileAndListQueries(f *testing.F) {
	for _, seed := range []string{
		"path=a&mode=0755&workingDir=/", "path=a&mode=10000", "path=a&pattern=[", "path=%00",
		"max_results=100", "max_results=-1", "continuation_token=d2Vi", "continuation_token=!",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		if q, err := parseFileQuery(jsonapi.ParseParams(query)); !refused(t, err) && (q.path.Path == "" || q.mode != nil && *q.mode > 0o7777) {
			t.Errorf("accepted %+v", q)
		}
		if o, err := new(api).parseList(jsonapi.ParseParams(query)); !refused(t, err) && (o.Limit < 1 || o.Limit > pageSize) {
			t.Errorf("accepted a page of %d", o.Limit)
		}
	})
}

func FuzzCreateRequest(f *testing.F) {
	for _, seed := range []string{
		`{"name":"a","config":{"ram_mb":512,"cpus":1,"storage_gb":10}}`, `{"config":{"ramMB":17592186044417}}`,
		`{"config":{"storage_gb":-1}}`, `{"memory_bytes":1e30}`, `[]`, `null`, `{"name":`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var body createRequest
		if refused(t, jsonapi.Decode(data, &body)) {
			return
		}
		o, err := body.options()
		if refused(t, err) {
			return
		}
		if o.CPUs < 0 || o.MemoryBytes < 0 || o.DiskBytes < 0 || o.Processes < 0 {
			t.Errorf("accepted %+v", o)
		}
		if body.MemoryBytes == 0 && body.Config.RAMMB != 0 && o.MemoryBytes/mebibyte != body.Config.RAMMB {
			t.Errorf("%d MiB became %d bytes", body.Config.RAMMB, o.MemoryBytes)
		}
	})
}

func FuzzKillRequest(f *testing.F) {
	f.Add("signal=INT&timeout=0s", []byte(nil))
	f.Add("", []byte(`{"signal":"SIGKILL","timeout":5}`))
	f.Add("", []byte(`{"timeout":1e300}`))
	f.Fuzz(func(t *testing.T, query string, data []byte) {
		var body killBody
		if refused(t, jsonapi.Decode(data, &body)) {
			return
		}
		signal, timeout, err := parseKill(jsonapi.ParseParams(query), body)
		if !refused(t, err) && (signal == "" || len(signal) > maxSignalName || timeout < 0 || timeout > maxKillTimeout) {
			t.Errorf("accepted the signal %q and the timeout %s", signal, timeout)
		}
	})
}

func FuzzControlMessage(f *testing.F) {
	for _, seed := range []string{
		`{"type":"resize","rows":24,"cols":80}`, `{"type":"resize","rows":70000,"cols":1}`, `{"type":"resize"}`,
		`{"type":"ack","offset":-1}`, `{"type":"signal","signal":"INT"}`, `"x"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m := parseControl(data)
		if m.Offset < 0 || len(m.Signal) > maxSignalName || m.Type == "resize" && min(m.Rows, m.Cols) == 0 {
			t.Errorf("accepted %+v", m)
		}
	})
}

func FuzzBinaryMessage(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\x00hello, world", "\x04", "\x04extra", "\x01not input"} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, message []byte, tty bool) {
		var got []byte
		var ended bool
		err := splitInput(iotest.DataErrReader(bytes.NewReader(message)), tty, make([]byte, 3), func(p piece) error {
			got, ended = append(got, p.data...), p.data == nil
			return nil
		})
		want, wantEnd := message, false
		if !tty {
			want, wantEnd = nil, bytes.HasPrefix(message, []byte{frameStdinEOF})
			if bytes.HasPrefix(message, []byte{frameStdin}) {
				want = message[1:]
			}
		}
		if err != nil || !bytes.Equal(got, want) || ended != wantEnd {
			t.Errorf("got %q, end %t, %v; want %q, end %t", got, ended, err, want, wantEnd)
		}
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestBinaryMessageIsBounded(t *testing.T) {
	err := splitInput(zeros{}, false, make([]byte, wire.MaxChunk), func(piece) error { return nil })
	if fault.KindOf(err) != fault.TooLarge {
		t.Errorf("an endless message gave %v", err)
	}
}

func TestCutMessageDoesNotEndInput(t *testing.T) {
	message := io.MultiReader(strings.NewReader("\x04"), iotest.ErrReader(fmt.Errorf("read frame: %w", io.EOF)))
	err := splitInput(message, false, make([]byte, 8), func(piece) error {
		t.Error("the input was ended")
		return nil
	})
	if err == nil {
		t.Error("got no error")
	}
}

func TestErrorsHideTheHostAndTameTheGuest(t *testing.T) {
	var log bytes.Buffer
	a := api{Config: Config{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	r := httptest.NewRequest(http.MethodGet, "/", nil)

	f := a.explain(r, errors.New("open /var/lib/private: denied"))
	if f.status != http.StatusInternalServerError || strings.Contains(f.Message, "private") || !strings.Contains(log.String(), "private") {
		t.Errorf("an error of the host gave %+v and the log %q", f, &log)
	}

	hostile := "\x1b[2J\r\n" + strings.Repeat("x", 1<<16)
	f = a.explain(r, fileError{&wire.Error{Code: hostile, Message: hostile, Path: hostile}})
	for _, text := range []string{f.Error, f.Message, f.Code, f.Path} {
		if len(text) > 2*maxGuestText || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("a guest's text came through as %.60q, %d bytes", text, len(text))
		}
	}
}
