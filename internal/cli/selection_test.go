package cli

import (
	"bytes"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestSelectionFilesAsPeopleSaveThem(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"web":                                   "web",
		"\ufeff web \r\n\r\n":                   "web",
		"# staging\n\"web\" # for now\n":        "web",
		"\xff\xfew\x00e\x00b\x00\r\x00\n\x00":   "web",
		`{"organization":"a#b","sprite":"web"}`: "web",
		"":                                      "holds no name",
		`{"organization":"a"}`:                  "holds no name",
		`{"sprite":"web"`:                       "not JSON",
		"web\napi":                              "not one name",
		"--force":                               "not one name",
		"../web":                                "not one name",
	} {
		if err := os.WriteFile(selectionFile, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, err := findSelection(); got.Machine != want && (err == nil || want == "web" || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %+v, %v, want %s", text, got, err, want)
		}
	}
}

// A usage line that operandsOf misreads would put the selected machine in the wrong place.
func TestEveryCommandButTwoTakesTheSelection(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile(selectionFile, []byte("web"), 0o644); err != nil {
		t.Fatal(err)
	}
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			check(child)
		}
		if !strings.Contains(cmd.Use, " NAME") {
			return
		}
		o, args := operandsOf(cmd), []string{}
		for range o.required - 1 {
			args = append(args, "1")
		}
		if o.program {
			args = append(args, "--", "true")
		}
		if err := cmd.ParseFlags(args); err != nil {
			t.Fatal(err)
		}
		err := cmd.ValidateArgs(cmd.Flags().Args())
		if never := cmd.CommandPath() == "roost create" || cmd.CommandPath() == "roost destroy"; never != (err != nil) {
			t.Errorf("%s %q: got %v", cmd.CommandPath(), args, err)
		}
	}
	check(newRoot(Options{}))
}

func TestCompletionIsSilentWithoutAnAnswer(t *testing.T) {
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer deaf.Close()
	for _, server := range []string{"connects and never answers", "refuses"} {
		var out bytes.Buffer
		root := newRoot(Options{})
		root.SetOut(&out)
		root.SetErr(new(bytes.Buffer))
		root.SetArgs([]string{"__complete", "info", "--config", os.DevNull, "--url", "http://" + deaf.Addr().String(), "--token", "t", ""})
		if err := root.ExecuteContext(t.Context()); err != nil || out.String() != ":4\n" {
			t.Errorf("with a server that %s: got %q, %v", server, &out, err)
		}
		deaf.Close()
	}
}
