//go:build slow

package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowDevImage(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Dev: devserver.DevBuilt})
	owner := s.visitor(t, nil).withToken(s.Token)
	owner.send(owner.request(http.MethodPost, s.URL+"/v1/sprites", strings.NewReader(`{"name": "work", "runtime": "dev"}`)), http.StatusCreated)

	// Each script installs a program as the user would, where the language can, and runs it.
	for _, language := range []string{"c", "python", "node", "go", "rust", "java", "ruby"} {
		t.Run(language, func(t *testing.T) {
			script, err := os.ReadFile("testdata/languages/" + language + ".sh")
			must(t, err)
			s.within(t).box("work").want("set -e; mkdir "+language+"; cd "+language+"\n"+string(script), language+" 42")
		})
	}
	version := regexp.MustCompile(`\d+\.\d+\.\d+`)
	for _, command := range []string{"claude --version", "codex --version", "gemini --version", "docker --version", "docker compose version", "docker buildx version"} {
		t.Run(command, func(t *testing.T) {
			if out := s.within(t).box("work").sh(command); !version.MatchString(out) {
				t.Errorf("got %q", out)
			}
		})
	}
	s.box("work").want("bash -lc 'command -v claude'; fd -1 llm-dev /.sprite", "/home/sprite/.local/bin/claude\n/.sprite/llm-dev.txt")
}
