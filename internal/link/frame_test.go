package link

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"
)

func readFrames(r io.Reader) (frames []frame) {
	reader := frameReader{r: r, onGarbage: func() error { return nil }}
	for {
		f, err := reader.next()
		if err != nil {
			return frames
		}
		f.payload = bytes.Clone(f.payload)
		frames = append(frames, f)
	}
}

func TestFrameIsFoundAfterEveryTruncation(t *testing.T) {
	long := frame{kind: kindData, payload: make([]byte, 300)}.append(nil)
	hello := frame{kind: kindHello, epoch: 7, payload: []byte("id")}
	for n := range len(long) {
		got := readFrames(iotest.OneByteReader(bytes.NewReader(hello.append(bytes.Clone(long[:n])))))
		if len(got) != 1 || got[0].epoch != 7 {
			t.Fatalf("after %d bytes of another frame: got %+v", n, got)
		}
	}
}

func FuzzFrames(f *testing.F) {
	data := frame{kind: kindData, payload: []byte("hello")}.append(nil)
	f.Add(data)
	f.Add(data[:len(data)-2])
	f.Add([]byte(magic + magic[:5]))
	f.Add(frame{kind: kindData, seq: 1 << 63, ack: 1 << 63}.append(nil))
	f.Fuzz(func(t *testing.T, garbage []byte) {
		last := frame{kind: kindWelcome, epoch: 0x0123456789abcdef}
		frames := readFrames(bytes.NewReader(last.append(bytes.Clone(garbage))))
		if len(frames) == 0 || frames[len(frames)-1].epoch != last.epoch {
			t.Fatalf("the frame after the garbage was lost: %+v", frames)
		}
	})
}

func FuzzStreamOffsets(f *testing.F) {
	f.Add(uint64(0), uint64(3), []byte("abc"))
	f.Add(uint64(2), uint64(1<<63), []byte("abc"))
	f.Add(^uint64(0), uint64(0), []byte("abc"))
	f.Fuzz(func(t *testing.T, seq, ack uint64, payload []byte) {
		s := newStream("id")
		if _, err := s.Write([]byte("sent")); err != nil {
			t.Fatal(err)
		}
		peer := frame{seq: seq, ack: ack, payload: payload}
		s.rewind(peer, func() {})
		if err := s.receive(peer); err == nil && (seq > 0 || ack > 4) {
			t.Fatalf("took seq %d and ack %d", seq, ack)
		}
		if _, err := s.appendFrames(nil, 1); err != nil || s.sent != 4 {
			t.Fatalf("sent up to %d: %v", s.sent, err)
		}
	})
}

func TestStreamRefusesMoreThanAWindow(t *testing.T) {
	s := newStream("id")
	if err := s.receive(frame{payload: make([]byte, window)}); err != nil {
		t.Fatal(err)
	}
	if err := s.receive(frame{seq: window, payload: []byte{0}}); !errors.Is(err, errOutOfStep) {
		t.Errorf("got %v", err)
	}
}
