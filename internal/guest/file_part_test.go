package guest_test

import (
	"io"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestAReadFromAnOffsetIsTheSameFromAnyAgent(t *testing.T) {
	for _, test := range []struct{ name, reply, data, want string }{
		{"one that seeks", `{"size":6,"offset":2}`, "cdef", "cdef"},
		{"an older one", `{"size":6}`, "abcdef", "cdef"},
		{"an older one with a short file", `{"size":1}`, "a", ""},
		{"one that skips too much", `{"size":6,"offset":3}`, "def", "an error"},
	} {
		ctx, c := scripted(t, []byte(message(wire.KindReply, test.reply)+message(wire.KindData, test.data)+message(wire.KindEnd, "")))
		var got []byte
		r, _, err := c.ReadFileFrom(ctx, wire.Path{}, 2)
		if err == nil {
			got, err = io.ReadAll(r)
			r.Close()
		}
		if err != nil {
			got = []byte("an error")
		}
		if string(got) != test.want {
			t.Errorf("%s gives %q (%v), want %q", test.name, got, err, test.want)
		}
	}
}
