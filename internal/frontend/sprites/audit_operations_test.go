package sprites

import (
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/journal"
)

func TestEachOperationCanBeAskedFor(t *testing.T) {
	for _, op := range operations {
		if !slices.Contains(journal.Operations(), op.name) {
			t.Errorf("%s is missing from internal/journal/operations.go", op.name)
		}
	}
}
