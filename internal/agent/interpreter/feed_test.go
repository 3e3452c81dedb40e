package interpreter

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func TestTextWaitsAWhileForTheEndOfItsLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outcome
		var heard []string
		o.heard = func() { heard, o.stdout = append(heard, o.stdout), "" }
		f := newFeed(&o, wire.Context{})
		defer f.close()
		write := func(text string, then time.Duration, want ...string) {
			t.Helper()
			f.text(wire.CellStdout, []byte(text))
			time.Sleep(then)
			if synctest.Wait(); !slices.Equal(heard, want) {
				t.Fatalf("%v after %q: heard %q, want %q", then, text, heard, want)
			}
		}
		write("one", 100*time.Millisecond)
		write("\n", 25*time.Millisecond, "one\n")
		write("dots", 225*time.Millisecond, "one\n", "dots")
	})
}
