package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/roostvm/roost/internal/datadir"
)

func formatFixture(format int) string { return fmt.Sprintf("testdata/formats/%d.tar.zst", format) }

func TestEachFormatHasAFixture(t *testing.T) {
	for format := 1; format <= datadir.Format; format++ {
		if _, err := os.Stat(formatFixture(format)); err != nil {
			t.Errorf("%v; make one as testdata/formats/README.md says", err)
		}
	}
}
