package apisock

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

const request = "POST /v1/fork HTTP/1.0\r\n\r\n"

type fixture struct {
	*Socket
	t    *testing.T
	path string
}

func listen(t *testing.T, linked bool, patience time.Duration) fixture {
	f := fixture{New(func() bool { return linked }, patience), t, filepath.Join(t.TempDir(), "s")}
	if err := f.Listen(f.path); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f fixture) ask(text string) *net.UnixConn {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: f.path})
	if err == nil {
		_, err = io.WriteString(conn, text)
	}
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

// host takes the next client, reads its request, says the answers and goes.
func (f fixture) host(want wire.Caller, request string, answers ...string) {
	f.t.Helper()
	ours, theirs := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer ours.Close()
		pipe, got := wire.NewPipe(ours), make([]byte, len(request))
		if _, err := io.ReadFull(pipe, got); err != nil || string(got) != request {
			f.t.Errorf("the host read %.50q, %v", got, err)
		}
		for _, answer := range answers {
			_, _ = io.WriteString(pipe, answer)
		}
	}()
	(<-f.Waiting()).Relay(func(got wire.Caller) (wire.Duplex, error) {
		if got != want {
			f.t.Errorf("the host was offered %+v, want %+v", got, want)
		}
		return wire.NewPipe(theirs), nil
	})
	theirs.Close()
	<-done
}

func (f fixture) wantAnswer(conn net.Conn, want string) {
	f.t.Helper()
	if got, err := io.ReadAll(conn); err != nil || string(got) != want {
		f.t.Errorf("the client read %q, %v; want %q", got, err, want)
	}
}

func TestAnUnansweredRequestGoesToTheNextHost(t *testing.T) {
	f := listen(t, true, time.Hour)
	conn := f.ask(request)
	_ = conn.CloseWrite()
	(<-f.Waiting()).Relay(func(wire.Caller) (wire.Duplex, error) { return nil, io.ErrUnexpectedEOF })
	f.NoteCopy() // before any host has had it
	f.host(wire.Caller{}, request, interim)
	f.host(wire.Caller{Repeated: true}, request)
	f.NoteCopy()
	f.host(wire.Caller{Repeated: true, Copied: true}, request, "answer")
	f.wantAnswer(conn, interim+"answer")
}

func TestWhatIsNotRepeated(t *testing.T) {
	f := listen(t, true, time.Hour)

	conn := f.ask(request)
	f.host(wire.Caller{}, request, "half an ans")
	f.wantAnswer(conn, "half an ans")

	long := strings.Repeat("x", maxKept+1)
	conn = f.ask(long)
	f.host(wire.Caller{}, long)
	f.wantAnswer(conn, "")

	conn = f.ask(request)
	for i := range maxHosts {
		f.host(wire.Caller{Repeated: i > 0}, request)
	}
	f.wantAnswer(conn, "")
}

func TestTheRequestOfAClientThatHasLeftIsDropped(t *testing.T) {
	f := listen(t, true, time.Hour)
	f.ask(request).Close()
	if (<-f.Waiting()).Relay(func(wire.Caller) (wire.Duplex, error) { return nil, io.ErrUnexpectedEOF }) {
		t.Error("it was offered")
	}
}

func TestNobodyWaitsForEverWithoutAHost(t *testing.T) {
	f := listen(t, false, 300*time.Millisecond)
	taken := f.ask(request)
	ours, theirs := net.Pipe()
	defer ours.Close()
	go (<-f.Waiting()).Relay(func(wire.Caller) (wire.Duplex, error) { return wire.NewPipe(theirs), nil })
	for _, conn := range []net.Conn{taken, f.ask(request), f.ask("")} {
		f.wantAnswer(conn, unavailable)
	}
}
