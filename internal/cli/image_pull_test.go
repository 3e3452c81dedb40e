//go:build linux

package cli

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

// TestPullAndImport runs its transcript beside a registry and some archives.
func TestPullAndImport(t *testing.T) {
	t.Parallel()
	server, registry := roosttest.Start(t, roosttest.Options{}), imagetest.NewRegistry(t, nil)
	small := func(env string) imagetest.Image {
		img := imagetest.Image{Layers: [][]imagetest.Entry{{imagetest.File("f", env)}}}
		img.Config.Env = []string{env}
		return img
	}
	registry.Push("app:1", small("V=1"))
	registry.Push("app:2", small("V=2"))
	registry.Push(imagetest.Private+"app:1", small("V=private"))
	archives := map[string][]byte{
		"one.tgz":      imagetest.Gzip(t, imagetest.DockerArchive(t, map[string]imagetest.Image{"registry.test/one:1": small("V=one")})),
		"two.tar":      imagetest.DockerArchive(t, map[string]imagetest.Image{"registry.test/a:1": small("V=a"), "registry.test/b:1": small("V=b")}),
		"nameless.tar": small("V=nameless").Archive(t),
	}
	testscript.Run(t, testscript.Params{
		Files:               []string{"testdata/registries.txtar"},
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(server.Program)+":"+env.WorkDir+":"+env.Getenv("PATH"))
			env.Setenv("ROOST_URL", server.URL)
			env.Setenv("ROOST_TOKEN", server.Token)
			env.Setenv("ROOST_CONFIG", os.DevNull)
			env.Setenv("REGISTRY", registry.Host)
			env.Setenv("LOGIN", imagetest.Username)
			env.Setenv("PASSWORD", imagetest.Password)
			env.Setenv("AUTH", base64.StdEncoding.EncodeToString([]byte(imagetest.Username+":"+imagetest.Password)))
			for name, data := range archives {
				if err := os.WriteFile(filepath.Join(env.WorkDir, name), data, 0o644); err != nil {
					return err
				}
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status},
	})
}
