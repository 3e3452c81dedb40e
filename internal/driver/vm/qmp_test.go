package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// fakeQEMU greets and negotiates, and answers the next request with reply, in
// which ID stands for the request's id.
func fakeQEMU(t testing.TB, reply string) string {
	path := filepath.Join(t.TempDir(), "qmp")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintln(conn, `{"QMP":{"version":{"qemu":{"major":9,"minor":1,"micro":2}}}}`)
		requests := json.NewDecoder(conn)
		for _, text := range []string{`{"return":{},"id":ID}` + "\n", reply} {
			var req request
			if requests.Decode(&req) != nil {
				return
			}
			fmt.Fprint(conn, strings.ReplaceAll(text, "ID", fmt.Sprint(req.ID)))
		}
		if reply == "" {
			_, _ = io.Copy(io.Discard, conn) // until the client gives up
		}
	})
	return path
}

func queryStatus(ctx context.Context, path string) (state runState, err error) {
	m, err := openMonitor(ctx, path)
	if err != nil {
		return state, err
	}
	defer m.close()
	err = m.run("query-status", nil, &state)
	return state, err
}

const busyReply = `{"event":"STOP"}
{"return":{"status":"stale"},"id":1}
{"return":{"status":"paused"},"id":ID}
`

func TestMonitorSkipsEventsAndStaleReplies(t *testing.T) {
	if state, err := queryStatus(t.Context(), fakeQEMU(t, busyReply)); err != nil || state.Status != "paused" {
		t.Errorf("got %+v, %v", state, err)
	}
}

func TestMonitorBoundsAReply(t *testing.T) {
	reply := `{"return":{"status":"` + strings.Repeat("x", maxMessage) + `"},"id":ID}` + "\n"
	if _, err := queryStatus(t.Context(), fakeQEMU(t, reply)); err == nil {
		t.Error("an oversized reply was accepted")
	}
}

func TestMonitorHonoursItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := queryStatus(ctx, fakeQEMU(t, "")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline", err)
	}
}

func FuzzMonitor(f *testing.F) {
	f.Add(busyReply)
	f.Add(`{"error":{"desc":"\u001b[2J` + strings.Repeat("no", 5000) + `"},"id":ID}`)
	f.Add(`{"return":[],"id":ID}`)
	f.Fuzz(func(t *testing.T, reply string) {
		_, err := queryStatus(t.Context(), fakeQEMU(t, reply+"\n"))
		if err != nil && (len(err.Error()) > 2*maxMessage || strings.Contains(err.Error(), "\x1b")) {
			t.Errorf("the error is not fit to print: %q", err)
		}
	})
}
