package progress

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestToolOutputShowsOnlyInAFailure(t *testing.T) {
	for _, result := range []error{nil, errors.New("exit status 1")} {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		err = Step(out, "Building it", func(log io.Writer) error {
			for i := range 5000 {
				fmt.Fprintf(log, "line %d\r\n", i)
			}
			return result
		})
		out.Close()
		shown, _ := os.ReadFile(out.Name())
		if !strings.HasPrefix(string(shown), "Building it...\n") || strings.Contains(string(shown), "done in") != (result == nil) ||
			strings.Contains(string(shown), "\nline") || !errors.Is(err, result) {
			t.Fatalf("showed %q, and got error %v", shown, err)
		}
		if err != nil && (!strings.HasPrefix(err.Error(), "building it: exit status 1\nline 4985\n") || !strings.HasSuffix(err.Error(), "\nline 4999")) {
			t.Errorf("got error %q", err)
		}
	}
}
