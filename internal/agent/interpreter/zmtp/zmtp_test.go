package zmtp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

func reading(data []byte) *Conn { return &Conn{r: bufio.NewReader(bytes.NewReader(data))} }

func TestALongMessageIsSkippedAndTheNextIsRead(t *testing.T) {
	var stream bytes.Buffer
	out, big := &Conn{w: &stream}, bytes.Repeat([]byte("x"), 300)
	stream.Write(appendFrame(nil, command, []byte("\x04PING")))
	if err := errors.Join(out.Send([]byte("a"), big, big, nil), out.Send(make([][]byte, maxFrames+1)...), out.Send(nil, big)); err != nil {
		t.Fatal(err)
	}
	in := reading(stream.Bytes())
	for _, want := range []struct {
		frames, bytes int
		err           error
	}{{2, 301, ErrTooLong}, {maxFrames, 0, ErrTooLong}, {2, 300, nil}, {0, 0, io.EOF}} {
		frames, err := in.Receive(400)
		if len(frames) != want.frames || len(bytes.Join(frames, nil)) != want.bytes || !errors.Is(err, want.err) {
			t.Errorf("got %d frames and %v, want %+v", len(frames), err, want)
		}
	}
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	peer := struct {
		io.Reader
		io.Writer
	}{strings.NewReader(strings.Repeat("HTTP/1.1 400\r\n", 10)), io.Discard}
	if _, err := Handshake(peer, Dealer); err == nil || !strings.Contains(err.Error(), "ZMTP") {
		t.Errorf("got %v", err)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x01\x01a\x00\x00"))
	f.Add([]byte("\x02\x7f\xff\xff\xff\xff\xff\xff\xff"))
	f.Add([]byte("\x02\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 16
		frames, _ := reading(data).Receive(limit)
		if len(frames) > maxFrames || len(bytes.Join(frames, nil)) > limit {
			t.Errorf("got %q", frames)
		}
	})
}
