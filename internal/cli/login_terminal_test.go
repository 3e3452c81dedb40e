//go:build linux

package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func testLoginPrompt(t *testing.T, server *roosttest.Server, _ string) {
	for _, try := range []struct {
		keys, then string
		status     int
	}{
		{server.Token + "\x03", "nothing was entered", statusFailed},
		{server.Token + "\r", server.URL, 0},
	} {
		cmd := server.Command("login", "--with-token", server.URL)
		cmd.Env = append(cmd.Env, "ROOST_CREDENTIALS="+filepath.Join(t.TempDir(), "credentials.json"))
		w := openOn(t, cmd)
		w.see("Token: ")
		w.press(try.keys)
		if shown := w.see(`(?s)(.*)` + try.then); strings.Contains(shown, server.Token) {
			t.Errorf("the terminal showed %q", shown)
		}
		w.ends(try.status)
	}
}
