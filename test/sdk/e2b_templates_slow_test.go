//go:build slow

package sdk

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowE2BTemplatesFromARegistry(t *testing.T) {
	t.Parallel()
	registry := imagetest.NewRegistry(t, nil)
	img := imagetest.Busybox(t, []imagetest.Entry{
		imagetest.File("opt/own-tool", "#!/bin/sh\necho found\n").WithMode(0o755),
		imagetest.File("etc/profile", "PATH=/bin\nfor script in /etc/profile.d/*.sh; do . $script; done\n"),
	})
	img.Config.Env, img.Config.User, img.Config.WorkingDir = []string{"PATH=/opt:/bin", "OF_IMAGE=yes"}, "app", "/tmp"
	registry.Push("private/app:1", img)
	registry.Push("private/google:1", img)
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		var account struct {
			Key string `json:"private_key"`
		}
		if user, password, _ := r.BasicAuth(); user == "_json_key" && json.Unmarshal([]byte(password), &account) == nil {
			r.SetBasicAuth(imagetest.Username, account.Key)
		}
		return false
	})

	s := startE2B(t, roosttest.Options{})
	s.env = append(s.env, "ROOST_TEST_REGISTRY="+registry.Host, "ROOST_TEST_USERNAME="+imagetest.Username, "ROOST_TEST_PASSWORD="+imagetest.Password)
	s.node(t, "", "run.js", "templates/registry.js")
	if err := s.server.CheckLeaks(t.Context()); err != nil {
		t.Error(err)
	}

	files, _ := filepath.Glob(s.server.Data.Database() + "*") // the pattern is well formed
	for _, file := range append(files, s.server.Data.Log()) {
		if text, err := os.ReadFile(file); err != nil || bytes.Contains(text, []byte(imagetest.Password)) {
			t.Errorf("%s has the registry's password, or cannot be read: %v", file, err)
		}
	}
}
