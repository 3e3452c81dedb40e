package wire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func tcpPair(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	far, err = listener.AcceptTCP()
	must(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

// streamPair returns the ends of a yamux stream, which is what a call is.
func streamPair(t *testing.T) (near, far net.Conn) {
	t.Helper()
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	a, b := net.Pipe()
	host, hostErr := yamux.Client(a, config)
	agent, agentErr := yamux.Server(b, config)
	must(t, hostErr, agentErr)
	t.Cleanup(func() { host.Close(); agent.Close() })
	near, hostErr = host.Open()
	far, agentErr = agent.Accept()
	must(t, hostErr, agentErr)
	return near, far
}

func TestPipeTellsAnEndFromACut(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*Pipe) error
		want error
	}{
		"CloseWrite": {(*Pipe).CloseWrite, nil},
		"Close":      {(*Pipe).Close, nil},
		"Abort":      {(*Pipe).Abort, io.ErrUnexpectedEOF},
	} {
		near, far := streamPair(t)
		p := NewPipe(near)
		_, err := p.Write([]byte("said"))
		must(t, err, c.end(p))
		if got, err := io.ReadAll(NewPipe(far)); string(got) != "said" || !errors.Is(err, c.want) {
			t.Errorf("after %s: read %q, %v; want %v", name, got, err, c.want)
		}
	}
}

func TestPipeRefusesWhatIsNotData(t *testing.T) {
	for _, raw := range []string{"\x02\x00\x00\x00\x01x", "\x04\x00\x00\x00\x00", "\x04\xff\xff\xff\xff", "\x06\x00\x00\x00\x01x"} {
		near, far := streamPair(t)
		_, err := io.WriteString(near, raw)
		must(t, err)
		if _, err := NewPipe(far).Read(make([]byte, 8)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q gave %v", raw, err)
		}
	}
}

func TestPipeReadGoesOnAfterADeadline(t *testing.T) {
	near, far := streamPair(t)
	p, got := NewPipe(far), []byte{}
	must(t, p.SetReadDeadline(time.Unix(1, 0)))
	for _, b := range (Message{Kind: KindData, Payload: []byte("abc")}).Append(nil) {
		_, err := near.Write([]byte{b})
		must(t, err)
		buf := make([]byte, 8)
		n, err := p.Read(buf)
		if got = append(got, buf[:n]...); err != nil && !os.IsTimeout(err) {
			t.Fatal(err)
		}
	}
	must(t, p.SetReadDeadline(time.Time{}), NewPipe(near).CloseWrite())
	if rest, err := io.ReadAll(p); string(got)+string(rest) != "abc" || err != nil {
		t.Errorf("read %q and %q, %v", got, rest, err)
	}
}

// tunnel joins a client to a server as the host and the agent do. The channel gets
// a value as each of the two splices returns.
func tunnel(t *testing.T) (client, server *net.TCPConn, ended chan struct{}) {
	client, hostSide := tcpPair(t)
	agentSide, server := tcpPair(t)
	ResetOnExit(hostSide)
	near, far := streamPair(t)
	ended = make(chan struct{}, 2)
	go func() { Splice(hostSide, NewPipe(near)); ended <- struct{}{} }()
	go func() { Splice(NewPipe(far), agentSide); ended <- struct{}{} }()
	deadline := time.Now().Add(time.Minute)
	must(t, client.SetDeadline(deadline), server.SetDeadline(deadline))
	return client, server, ended
}

func awaitEnds(t *testing.T, ended chan struct{}, n int) {
	t.Helper()
	for range n {
		select {
		case <-ended:
		case <-time.After(time.Minute):
			t.Fatal("a splice goes on")
		}
	}
}

func TestSpliceAnswersAfterAHalfClose(t *testing.T) {
	client, server, ended := tunnel(t)
	sent := make([]byte, 3<<20)
	rand.Read(sent)
	go func() {
		question, _ := io.ReadAll(server) // the answer shows what is missing
		_, _ = server.Write(question)
		server.Close()
	}()
	_, err := client.Write(sent)
	must(t, err, client.CloseWrite())
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, %v", len(got), len(sent), err)
	}
	awaitEnds(t, ended, 2)
}

func TestSplicePassesOnAReset(t *testing.T) {
	client, server, ended := tunnel(t)
	must(t, Abort(server))
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client read %v", err)
	}
	awaitEnds(t, ended, 2)
}

func TestSpliceStopsAWriterWhosePeerHasLeft(t *testing.T) {
	for _, writerIsClient := range []bool{true, false} {
		writer, peer, ended := tunnel(t)
		if !writerIsClient {
			writer, peer = peer, writer
		}
		must(t, peer.Close())
		if _, err := io.Copy(writer, rand.Reader); os.IsTimeout(err) {
			t.Error("the writer was never told")
		}
		awaitEnds(t, ended, 2)
	}
}

func TestSpliceNoticesAHangUpAfterAHalfClose(t *testing.T) {
	agentSide, server := tcpPair(t)
	near, far := streamPair(t)
	ended := make(chan struct{}, 1)
	go func() { Splice(NewPipe(far), agentSide); ended <- struct{}{} }()
	host := NewPipe(near)
	must(t, host.CloseWrite())
	_, err := io.ReadAll(server)
	must(t, err, host.Close())
	awaitEnds(t, ended, 1) // though the server is silent and stays open
}
