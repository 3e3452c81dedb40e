package wire_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func TestCommandKeepsBytesThatAreNotUTF8(t *testing.T) {
	want := wire.Request{Op: wire.OpStart, Command: wire.Command{
		Path: "/bin/\xfe", Args: []string{"a", "", "\xff"}, Env: []string{"K=\x80"}, Dir: "/\xc3",
		TTY: true, Rows: 3, Timeout: time.Second,
	}}
	m, err := wire.JSON(wire.KindRequest, want)
	if err != nil {
		t.Fatal(err)
	}
	var got wire.Request
	if err := m.Decode(&got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestDataEndsCleanlyOnlyAtEnd(t *testing.T) {
	whole := wire.Message{Kind: wire.KindData, Payload: []byte("abc")}.Append(nil)
	whole = wire.Message{Kind: wire.KindEnd}.Append(whole)
	for n := range len(whole) + 1 {
		data, err := io.ReadAll(&wire.DataReader{Next: wire.NewReader(bytes.NewReader(whole[:n]), 8).Next})
		if n < len(whole) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: got %v", n, err)
		}
		if n == len(whole) && (err != nil || string(data) != "abc") {
			t.Errorf("got %q, %v", data, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	const limit = 256
	f.Add(wire.Message{Kind: wire.KindRequest, Payload: []byte(`{"op":"start","command":{"args":["YQ=="]}}`)}.Append(nil))
	f.Add(wire.Message{Kind: wire.KindRequest, Payload: []byte(`{"prepare":{"network":{"address":"10.0.0.2/30"}}}`)}.Append(nil))
	f.Add(wire.Message{Kind: wire.KindData, Payload: make([]byte, limit+1)}.Append(nil))
	f.Add([]byte{4, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, input []byte) {
		var again []byte
		for r := wire.NewReader(bytes.NewReader(input), limit); ; {
			m, err := r.Next()
			if err != nil {
				break
			}
			if len(m.Payload) > limit {
				t.Fatalf("a payload of %d bytes", len(m.Payload))
			}
			for _, v := range []any{new(wire.Request), new(wire.Attached), new(wire.Entry), new(wire.Error)} {
				if err := m.Decode(v); err != nil && !errors.Is(err, wire.ErrMalformed) {
					t.Fatal(err)
				}
			}
			again = m.Append(again)
		}
		if !bytes.HasPrefix(input, again) {
			t.Fatalf("%q decoded to %q", input, again)
		}
	})
}
