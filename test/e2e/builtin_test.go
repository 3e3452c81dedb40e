package e2e

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/roosttest"
)

// fakeBootstrap stands in for mmdebstrap. It counts its runs, waits for the file
// "go", and makes a tree that tells which run made it.
const fakeBootstrap = `#!/bin/sh
for tree; do :; done
cd "$(dirname "$0")"
echo >>runs
echo "bootstrapping"
until test -e go; do sleep 0.02; done
if test -e fail; then echo "E: the mirror is down"; exit 1; fi
mkdir "$tree" && wc -l <runs >"$tree/run-number"
`

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestDevIsBuiltOnceOnFirstUse(t *testing.T) {
	t.Parallel()
	tools := t.TempDir()
	touch := func(name string) { must(t, os.WriteFile(filepath.Join(tools, name), nil, 0o644)) }
	remove := func(name string) { must(t, os.Remove(filepath.Join(tools, name))) }
	must(t, os.WriteFile(filepath.Join(tools, "mmdebstrap"), []byte(fakeBootstrap), 0o755))
	s := newSite(t, roosttest.Options{Args: []string{"--default-image", "dev"}, Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
	// leave asks for a machine, and hangs up once the build runs.
	leave := func() {
		ctx, cancel := context.WithCancel(s.ctx())
		defer cancel()
		_, err := s.Client.CreateMachine(ctx, "left", client.MachineOptions{BuildProgress: writerFunc(func(p []byte) {
			if strings.Contains(string(p), "bootstrapping") {
				cancel()
			}
		})})
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v, want the request cancelled", err)
		}
	}

	// Run 1 ends with the server.
	s.wantPrinted(1, "name", "create", "Bad_Name")
	leave()
	must(t, s.Stop())
	if left, _ := os.ReadDir(blob.Open(s.Data.Blobs()).WorkDir()); len(left) > 0 {
		t.Errorf("the build left %v", left)
	}
	s.Restart()

	// Run 2 fails.
	touch("fail")
	touch("go")
	if _, err := s.Client.CreateMachine(s.ctx(), "failed", client.MachineOptions{}); err == nil || !strings.Contains(err.Error(), "the mirror is down") {
		t.Fatalf("got %v, want the cause", err)
	}
	remove("fail")
	remove("go")

	// Run 3 outlasts its first caller, and serves the others.
	leave()
	var callers errgroup.Group
	callers.Go(func() error {
		_, err := s.Client.CreateMachine(s.ctx(), "quiet", client.MachineOptions{})
		return err
	})
	_, err := s.Client.CreateMachine(s.ctx(), "watching", client.MachineOptions{BuildProgress: writerFunc(func([]byte) { touch("go") })})
	must(t, errors.Join(err, callers.Wait()))

	// Run 4 is for new machines only.
	_, err = s.Client.BuildBuiltIn(s.ctx(), "dev", io.Discard)
	must(t, err)
	s.create("later").wantFile("/run-number", "4\n")
	s.box("quiet").restart()
	s.box("quiet").wantFile("/run-number", "3\n")
	s.box("watching").wantFile("/run-number", "3\n")
	if names := strings.Join(s.names(), " "); names != "later quiet watching" {
		t.Errorf("the machines are %s", names)
	}
	if _, err := s.Client.BuildBuiltIn(s.ctx(), "mine", nil); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("building an image without a recipe: %v", err)
	}
}

func TestSetupBuildsDevIfItIsTheDefault(t *testing.T) {
	t.Parallel()
	tools := t.TempDir()
	must(t, errors.Join(os.WriteFile(tools+"/mmdebstrap", []byte(fakeBootstrap), 0o755), os.WriteFile(tools+"/go", nil, 0o644)))
	s := newSite(t, roosttest.Options{})
	for range 2 {
		setup := s.Command("setup", "--default-image", "dev", "--isolation", "gvisor")
		setup.Env = append(setup.Env, "PATH="+tools+":"+os.Getenv("PATH"))
		if out, err := setup.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	s.createWith("work", client.MachineOptions{Image: "dev"}).wantFile("/run-number", "1\n")
}
