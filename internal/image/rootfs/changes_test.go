package rootfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
	packed "github.com/roostvm/roost/internal/tartree/layer"
)

// change applies changes to a plain directory, which stands for both the overlay and its upper layer.
func (h host) change(t testing.TB, limits Limits, data []byte) error {
	t.Helper()
	return h.do(t, roomy(), func(*Tree) error {
		_, err := ApplyChanges(t.Context(), "/tree", "/tree", bytes.NewReader(data), limits)
		return err
	})
}

func withRecord(e imagetest.Entry, key, value string) imagetest.Entry {
	e.PAXRecords = map[string]string{key: value}
	return e
}

func extent(offset, length int64, data string) string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(offset)), uint64(length))) + data
}

func sparse(size, extents string) imagetest.Entry {
	return withRecord(imagetest.File("sparse", extents), packed.SparseRecord, size)
}

func TestChangesWithBadExtentsAreRefused(t *testing.T) {
	for name, e := range map[string]imagetest.Entry{
		"no size":         sparse("large", ""),
		"a negative size": sparse("-1", ""),
		"half a header":   sparse("10", "short"),
		"past the end":    sparse("10", extent(9, 2, "ab")),
		"an overflow":     sparse("10", extent(1<<63-1, 2, "ab")),
		"missing data":    sparse("10", extent(0, 3, "ab")),
		"backwards":       sparse("10", extent(5, 1, "a")+extent(4, 1, "b")),
	} {
		t.Run(name, func(t *testing.T) {
			wantFault(t, newHost(t).change(t, roomy(), imagetest.Tar(t, e)), fault.Invalid, "extents make no sense")
		})
	}
}

func TestSmallExtentsCountAsTheBlocksThatTheyTake(t *testing.T) {
	var extents strings.Builder
	for i := range int64(1000) {
		extents.WriteString(extent(i<<20, 1, "x"))
	}
	limits := roomy()
	limits.Bytes = 1 << 20
	wantFault(t, newHost(t).change(t, limits, imagetest.Tar(t, sparse("2000000000", extents.String()))), fault.TooLarge, "limit")
}

func TestChangesStopWhenTheCheckFails(t *testing.T) {
	limits, full, checks := roomy(), errors.New("full"), 0
	limits.Check = func() error {
		if checks++; checks > 1 {
			return full
		}
		return nil
	}
	if err := newHost(t).change(t, limits, imagetest.Tar(t, imagetest.File("large", strings.Repeat("\x00", 2*roomStep)))); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func FuzzChanges(f *testing.F) {
	deleted := func(name string) imagetest.Entry {
		return withRecord(imagetest.File(name, ""), packed.DeletedRecord, "1")
	}
	f.Add(imagetest.Tar(f, imagetest.Dir("."), sparse("9000", extent(4096, 2, "ab")), imagetest.Link("b", "sparse"), deleted("sparse")))
	f.Add(imagetest.Tar(f, imagetest.Symlink("up", "../outside"), deleted("up/secret")))
	f.Add(imagetest.Tar(f, imagetest.Symlink("top", "/"), deleted("top/outside"), deleted("."), deleted("../outside")))
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = newHost(t).change(t, roomy(), data) // which fails the test if anything outside has changed
	})
}
