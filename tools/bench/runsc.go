package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/driver/gvisor"
)

// bareSandbox is runsc with the base image, and no network, cgroup or agent. Its first process
// is a shell that reads a pipe, which runs a command much sooner than "runsc exec" would.
type bareSandbox struct {
	runsc   []string
	bundle  string
	name    string
	holds   bool
	in, out *os.File
}

// bareSandbox starts one with that many MiB in use, which ends with the measure.
func (b *benchmark) bareSandbox(mebibytes int) (*bareSandbox, error) {
	image, err := b.hostImage()
	if err != nil {
		return nil, err
	}
	trace := []string{"CAP_SYS_PTRACE"} // to read the shell's memory
	config, err := json.Marshal(specs.Spec{
		Version: "1.1.0", Root: &specs.Root{Path: image.root}, Linux: &specs.Linux{},
		Process: &specs.Process{
			Args: []string{"/bin/sh"}, Env: []string{searchPath}, Cwd: "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: trace, Effective: trace, Permitted: trace},
		},
	})
	if err := errors.Join(err, os.WriteFile(filepath.Join(b.dir, "config.json"), config, 0o600)); err != nil {
		return nil, err
	}
	s := &bareSandbox{
		runsc:  slices.Concat([]string{b.parts.Runsc}, gvisor.Flags, []string{"--root", filepath.Join(b.dir, "runsc"), "--network=none", "--ignore-cgroups"}),
		bundle: b.dir, name: "source", holds: mebibytes > 0,
	}
	b.afterMeasure.Push(s.delete)
	if err := s.start("run"); err != nil || !s.holds {
		return s, err
	}
	return s, s.sayOK(bench.HoldMemory(mebibytes)...)
}

func (s *bareSandbox) start(args ...string) error {
	input, in, inErr := os.Pipe()
	out, output, outErr := os.Pipe()
	s.in, s.out = in, out
	defer input.Close()
	defer output.Close()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	cmd := exec.Command(s.runsc[0], slices.Concat(s.runsc[1:], args, []string{"--detach", "--bundle", s.bundle, s.name})...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, output
	if err := cmd.Run(); err != nil {
		return errors.Join(err, s.readOK())
	}
	return nil
}

func (s *bareSandbox) sayOK(args ...string) error {
	var line strings.Builder
	for _, arg := range args {
		fmt.Fprintf(&line, "'%s' ", strings.ReplaceAll(arg, "'", `'\''`))
	}
	if _, err := fmt.Fprintln(s.in, line.String(), "|| echo failed"); err != nil {
		return err
	}
	return s.readOK()
}

func (s *bareSandbox) readOK() error {
	return errors.Join(s.out.SetReadDeadline(time.Now().Add(time.Minute)), readOK("runsc", s.out))
}

func (s *bareSandbox) image() string { return filepath.Join(s.bundle, "image") }

func (s *bareSandbox) checkpoint(flags ...string) error {
	return run(slices.Concat(s.runsc, []string{"checkpoint", "--compression=none", "--exclude-committed-zero-pages", "--image-path", s.image()}, flags, []string{s.name})...)
}

func (s *bareSandbox) restoreAndAnswer() error {
	if err := s.start("restore", "--background", "--image-path", s.image()); err != nil {
		return err
	}
	return s.sayOK("/bin/echo", "ok")
}

func (s *bareSandbox) readMemory() error { return s.sayOK(bench.ReadMemory(s.holds)...) }

func (s *bareSandbox) delete() error {
	defer s.in.Close()
	defer s.out.Close()
	return run(slices.Concat(s.runsc, []string{"delete", "--force", s.name})...)
}

// wakeTrial restores from files that are synced and still cached, as a hibernation leaves them.
func (s *bareSandbox) wakeTrial(c *bench.Clock) (err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(s.image())) }()
	if err := errors.Join(s.checkpoint(), s.delete(), run("sync", "--file-system", s.image())); err != nil {
		return err
	}
	return c.TimeAndRead(s.restoreAndAnswer, s.readMemory)
}

func (s *bareSandbox) forkTrial(c *bench.Clock) error {
	child := &bareSandbox{runsc: s.runsc, bundle: s.bundle, name: "copy", holds: s.holds}
	err := c.TimeAndRead(func() error {
		if err := s.checkpoint("--leave-running"); err != nil {
			return err
		}
		return child.restoreAndAnswer()
	}, child.readMemory)
	return errors.Join(err, child.delete(), os.RemoveAll(s.image()))
}
