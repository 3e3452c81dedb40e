package cli

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
)

const envSample = `# settings
export HOST = Example.COM.
PASSWORD=pa$$word#1 # a comment
EMPTY=
NOTHING= # none

QUOTED="a \"b\" # c\nd\\n" # a comment
LITERAL='C:\new $HOME'
KEY="-----BEGIN-----
Zoë==
-----END-----"
OWN
LAST=1`

func envOf(t *testing.T, args ...string) (map[string]string, error) {
	t.Helper()
	var env envFlag
	cmd := &cobra.Command{}
	cmd.Flags().Var(&env, "env", "")
	addEnvFileFlag(cmd, &env)
	err := cmd.ParseFlags(args)
	return env.asMap(), err
}

func envFileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return "--env-file=" + path
}

func TestEnvFileForms(t *testing.T) {
	t.Setenv("OWN", "mine")
	want := map[string]string{
		"HOST": "Example.COM.", "PASSWORD": "pa$$word#1", "EMPTY": "", "NOTHING": "", "QUOTED": "a \"b\" # c\nd\\n",
		"LITERAL": `C:\new $HOME`, "KEY": "-----BEGIN-----\nZoë==\n-----END-----", "OWN": "mine", "LAST": "1",
	}
	crlf := strings.ReplaceAll(envSample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain": envSample, "BOM": "\ufeff" + envSample, "CRLF": crlf, "CR": strings.ReplaceAll(envSample, "\n", "\r"), "UTF-16": utf16,
	} {
		if got, err := envOf(t, envFileWith(t, text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestEnvFlagOverridesFiles(t *testing.T) {
	got, err := envOf(t, "--env=A=flag", envFileWith(t, "A=1\nB=1\nC=1"), envFileWith(t, "A=2\nB=2"))
	if want := map[string]string{"A": "flag", "B": "2", "C": "1"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEnvFileErrorsNameTheLineAndNoSecret(t *testing.T) {
	for _, line := range []string{
		"s3cret", "KEY: s3cret", "MY KEY=s3cret", "=s3cret", "1KEY=s3cret", "[s3cret]", `KEY="s3cret`, `KEY='s3cret' x`,
		"KEY=“s3cret”", "KEY=s3cret\xe9", "KEY=s3cret\x00", "KEY=\"s3cret\nNEXT=\"b\"",
	} {
		_, err := envOf(t, envFileWith(t, "A='1\r\n2'\r\n"+line+"\r\nB=1"))
		if err == nil || !strings.Contains(err.Error(), "line 3: ") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}
