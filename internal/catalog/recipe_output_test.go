package catalog

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestARecipesOutputHasNoHostPath(t *testing.T) {
	const said = "I: extracting archives...\n" +
		"W: Download is performed unsandboxed as root as file /data/7/tree/var couldn't be accessed\n" +
		"I: running --customize-hook in shell: sh -c 'true' exec /data/7/tree\n" +
		"E: cannot write /data/7/tree/etc/passwd"
	var got strings.Builder
	out := &recipeOutput{to: &got, hostDir: "/data/7"}
	if _, err := io.Copy(out, iotest.OneByteReader(strings.NewReader(said))); err != nil {
		t.Fatal(err)
	}
	out.flush()
	if want := "I: extracting archives...\nE: cannot write /tree/etc/passwd\n"; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
