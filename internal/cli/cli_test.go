package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roostvm/roost/client"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"2G": 2 << 30, "512m": 512 << 20, "1.5GiB": 3 << 29, "1TB": 1 << 40, "4096": 4096} {
		var size sizeFlag
		if err := size.Set(text); err != nil || int64(size) != want {
			t.Errorf("%s gave %d, %v", text, size, err)
		}
	}
	for _, text := range []string{"", "G", "0", "-1G", "2X", "1e30", "99999999P", "NaN", "Inf"} {
		var size sizeFlag
		if err := size.Set(text); err == nil {
			t.Errorf("%q was taken for %d", text, size)
		}
	}
}

func TestFailedDownloadLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "file")
	if err := os.WriteFile(name, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	cut := io.MultiReader(strings.NewReader("a part"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := localPlace(name).write(t.Context(), cut, 0o644); err == nil {
		t.Error("got no error")
	}
	data, _ := os.ReadFile(name)
	entries, _ := os.ReadDir(dir)
	if string(data) != "old" || len(entries) != 1 {
		t.Errorf("the file holds %q, in a directory of %v", data, entries)
	}
}

func TestTildeIsLeftForTheMachine(t *testing.T) {
	c, err := client.New("http://127.0.0.1:1", "") // which is sent nothing
	if err != nil {
		t.Fatal(err)
	}
	for arg, want := range map[string][3]string{ // the place, its parent, and its name in a directory
		"web:":           {"web:.", "web:.", "."},
		"web:site/a":     {"web:site/a", "web:site", "a"},
		"web:~":          {"web:~/.", "web:~/.", "."},
		"web:~/":         {"web:~/.", "web:~/.", "."},
		"web:~/a":        {"web:~/a", "web:~/.", "a"},
		"web:~/site/a/":  {"web:~/site/a/", "web:~/site", "a"},
		"web:~/../ann/a": {"web:~/../ann/a", "web:~/../ann", "a"},
	} {
		p := parsePlace(c, arg, false)
		if got := [3]string{p.String(), p.parent().String(), p.base()}; got != want {
			t.Errorf("%s gave %q, want %q", arg, got, want)
		}
	}
}

func TestEveryCommandHasExamplesAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Example == "" || !strings.Contains(string(manual), cmd.CommandPath()) {
			t.Errorf("%s has no example, or is missing from docs/cli.md", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(string(manual), "--"+flag.Name) {
				t.Errorf("%s --%s is missing from docs/cli.md", cmd.CommandPath(), flag.Name)
			}
		})
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRoot(Options{}))
}
