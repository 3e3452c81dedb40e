//go:build linux

package cli

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func testConnectorPrompts(t *testing.T, server *roosttest.Server, _ string) {
	create := []string{
		"connector", "create", "tickets", "--base-url", "https://api.example.com", "--client-id", "roost",
		"--authorize-url", "https://api.example.com/ask", "--token-url", "https://api.example.com/token",
	}
	for _, try := range []struct {
		keys, then string
		status     int
	}{
		{"hunt\x03", "nothing was entered", statusFailed},
		{"\r", "what was typed is empty", statusFailed},
		{"hunter2-hunter2\r", "Created connector tickets", 0},
	} {
		w := open(t, server, create...)
		w.see("Client secret: ")
		w.press(try.keys)
		if shown := w.see(`(?s)(.*)` + try.then); strings.Contains(shown, "hunt") {
			t.Errorf("the terminal showed %q", shown)
		}
		w.ends(try.status)
	}

	const redirect = "https://example.com/done"
	w := open(t, server, "connector", "authorize", "tickets", "--redirect-uri", redirect)
	state := w.see(`state=(\w+)\s`)
	w.press(redirect + "?code=granted&state=other\r")
	w.see("not the address of this authorization")
	w.press(" " + redirect + "?error=access_denied&state=" + state + "\r")
	w.see("the provider refused: access_denied")
	w.ends(statusFailed)
}
