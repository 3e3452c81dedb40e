package guest_test

import (
	"errors"
	"testing"

	"github.com/roostvm/roost/internal/treediff"
	"github.com/roostvm/roost/internal/wire"
)

func TestReadsOfALentDiskAreBounded(t *testing.T) {
	for _, read := range []string{`{"length":131073}`, `{"length":0}`, `{"length":-1}`} {
		ctx, client := scripted(t, []byte(message(wire.KindItem, read)))
		err := client.LendDisks(ctx, func(string, []byte, int64) error {
			t.Errorf("%s reached the disk", read)
			return nil
		})
		if !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s gave %v", read, err)
		}
	}
}

func TestChangesAreChecked(t *testing.T) {
	for item, want := range map[string]error{
		`{"path":"L2E=","kind":"added","type":"file"}`:     nil,
		`{"path":"YQ==","kind":"added","type":"file"}`:     wire.ErrMalformed,
		`{"path":"L2E=","kind":"\u001b[2J","type":"file"}`: wire.ErrMalformed,
		`{"path":"L2E=","kind":"added","type":""}`:         wire.ErrMalformed,
	} {
		ctx, client := scripted(t, []byte(message(wire.KindItem, item)+message(wire.KindEnd, "")))
		if err := client.Diff(ctx, wire.Diff{}, func(treediff.Change) error { return nil }); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", item, err, want)
		}
	}
}
