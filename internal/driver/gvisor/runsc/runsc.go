// Package runsc builds the gVisor runtime that the driver is written against: a pinned
// version, with the edits in edits.go.
package runsc

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Module is the source, as "go mod download" takes it.
const Module = "gvisor.dev/gvisor@v0.0.0-20260224225140-573d5e7127a8"

const moduleSum = "h1:Zy8IV/+FMLxy6j6p87vk/vQGKcdnbprwjTxc8UiUtsA="

// precompiler is a program that prints the sandbox's seccomp filter as Go source. gVisor's
// own releases have it built in, and without that every start compiles it.
//
//go:embed precompile.go.txt
var precompiler []byte

// Recipe changes whenever Build would give another program.
func Recipe() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, Module, edits, precompiler)))
}

// Build writes the program for a GOARCH to dest, and works in a directory beside that.
// It needs go on the PATH.
func Build(ctx context.Context, dest, arch string, log io.Writer) error {
	dest, err := filepath.Abs(dest)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(dest), ".gvisor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	t := tree{dir, log}
	if err := t.fetch(ctx); err != nil {
		return err
	}
	for _, e := range edits {
		if err := e.apply(dir); err != nil {
			return err
		}
	}
	if arch == runtime.GOARCH { // a filter is for the processor that its compiler runs on
		if err := t.precompileFilter(ctx); err != nil {
			return err
		}
	}
	_, err = t.goTool(ctx, dir, arch, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", dest, "./runsc")
	return err
}

// tree is a copy of the module.
type tree struct {
	dir string
	log io.Writer
}

func (t tree) goTool(ctx context.Context, dir, arch string, args ...string) ([]byte, error) {
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS=linux", "GOARCH="+arch)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, t.log
	if err := cmd.Run(); err != nil {
		return out.Bytes(), fmt.Errorf("go %s: %w", args[0], err)
	}
	return out.Bytes(), nil
}

func (t tree) fetch(ctx context.Context) error {
	var module struct{ Dir, Sum, Error string }
	out, err := t.goTool(ctx, "/", runtime.GOARCH, "mod", "download", "-json", Module) // away from any go.mod
	switch unread := json.Unmarshal(out, &module); {
	case module.Error != "":
		return fmt.Errorf("fetch gVisor's source: %s", module.Error)
	case err != nil || unread != nil:
		return errors.Join(err, unread)
	case module.Sum != moduleSum:
		return fmt.Errorf("%s has the checksum %s, and not %s; check GOPROXY, and then run: go clean -modcache", Module, module.Sum, moduleSum)
	}
	return os.CopyFS(t.dir, os.DirFS(module.Dir))
}

func (t tree) precompileFilter(ctx context.Context) error {
	if err := os.WriteFile(filepath.Join(t.dir, "precompile.go"), precompiler, 0o600); err != nil {
		return err
	}
	source, err := t.goTool(ctx, t.dir, runtime.GOARCH, "run", "-trimpath", "-buildvcs=false", "precompile.go")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(t.dir, "runsc/boot/filter/programs.go"), source, 0o600)
}
