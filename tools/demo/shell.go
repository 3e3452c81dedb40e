package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
)

const patience = 2 * time.Minute

// shell types roost commands. After a failure it does nothing more, so a step
// reads as a transcript and has its error checked once.
type shell struct {
	ctx   context.Context
	parts devserver.Parts
	data  datadir.Dir
	out   io.Writer
	err   error
}

func (s *shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, s.parts.Roost, args...)
	cmd.Dir = s.parts.Checkout
	cmd.Env = append(devserver.Environ(), "ROOST_DATA="+string(s.data), "ROOST_CONFIG="+os.DevNull)
	return cmd
}

// show runs a command in sight, and returns its standard output.
func (s *shell) show(args ...string) string { return s.showStatus(0, args...) }

func (s *shell) showStatus(status int, args ...string) string {
	if s.err != nil {
		return ""
	}
	s.say("$ roost %s", quote(args))
	var stdout bytes.Buffer
	out := &lockedWriter{w: s.out}
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(out, &stdout), out
	err := cmd.Run()
	s.expect(cmd.ProcessState.ExitCode() == status, "roost %s: %v, want status %d", quote(args), err, status)
	return strings.TrimSpace(stdout.String())
}

// ask runs a command out of sight.
func (s *shell) ask(args ...string) string {
	if s.err != nil {
		return ""
	}
	var stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	s.expect(err == nil, "roost %s: %v: %s", quote(args), err, &stderr)
	return strings.TrimSpace(string(out))
}

func (s *shell) info(name string) (info client.MachineInfo) {
	err := json.Unmarshal([]byte(s.ask("info", name, "--json")), &info)
	s.expect(err == nil, "roost info --json: %v", err)
	return info
}

func (s *shell) say(format string, args ...any) {
	if s.err == nil {
		fmt.Fprintf(s.out, format+"\n", args...)
	}
}

func (s *shell) expect(ok bool, format string, args ...any) {
	if !ok && s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

func (s *shell) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); s.err == nil && !done(); time.Sleep(50 * time.Millisecond) {
		s.expect(time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func quote(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; strings.ContainsAny(arg, " $;&|>") {
			words[i] = "'" + arg + "'"
		}
	}
	return strings.Join(words, " ")
}

// lockedWriter takes a command's two streams, which are copied at once.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
