// Command bench measures roost through its API, each figure beside its baseline in
// the same run, and prints a Markdown table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/undo"
)

// bench is what the measures share.
type bench struct {
	ctx    context.Context
	runs   int
	parts  devserver.Parts
	server *devserver.Server
	dir    string // for the baselines' files
	root   string // a writable copy of the base image, on the host
	podman podman

	cleanUp undo.Stack
}

var measures = []struct {
	name string
	run  func(*bench) ([]row, error)
	// baselines says that it needs the base image on the host, or Podman.
	baselines bool
}{
	{"memory", (*bench).memory, false},
	{"create", (*bench).create, true},
	{"dev", (*bench).dev, false},
	{"exec", (*bench).execAndResume, true},
	{"ssh", (*bench).ssh, false},
	{"fork", (*bench).fork, true},
	{"mcp", (*bench).mcp, false},
	{"cluster", (*bench).cluster, false},
	{"interpreter", (*bench).interpreter, false},
	{"urls", (*bench).urls, false},
	{"egress", (*bench).egress, false},
	{"backup", (*bench).backup, false},
	{"vm", (*bench).vmFork, false},
	{"astro", (*bench).astro, true},
}

func main() {
	runs := flag.Int("runs", 20, "runs of each quick measure; the long ones get a third as many")
	only := flag.String("only", "", "a pattern of measures: memory, create, dev, exec, ssh, fork, mcp, cluster, interpreter, urls, egress, backup, vm, astro")
	flag.Parse()
	log.SetFlags(0)
	pattern, err := regexp.Compile(*only)
	if err != nil || *runs < 1 {
		log.Fatal("-only takes a regular expression, and -runs a number from 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err = (&bench{ctx: ctx, runs: *runs}).run(pattern)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(pattern *regexp.Regexp) (err error) {
	defer func() { err = errors.Join(err, b.cleanUp.Run()) }()
	log.Print("Setting up the server...")
	if err := b.setUp(pattern); err != nil {
		return err
	}
	var rows []row
	for _, m := range measures {
		if !pattern.MatchString(m.name) {
			continue
		}
		if m.baselines && b.root == "" {
			if err := b.setUpBaselines(); err != nil {
				return err
			}
		}
		log.Printf("Measuring %s...", m.name)
		more, err := m.run(b)
		if err := errors.Join(err, b.destroyAll()); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		rows = append(rows, more...)
	}
	return printTable(os.Stdout, rows)
}

func (b *bench) setUp(measured *regexp.Regexp) (err error) {
	if b.parts, err = devserver.Prepare(); err != nil {
		return err
	}
	options := devserver.Options{Isolation: "gvisor", Interpreter: measured.MatchString("interpreter")}
	if measured.MatchString("dev") {
		options.Dev = devserver.DevBuilt
	}
	if b.server, err = devserver.Start(options); err != nil {
		return err
	}
	b.cleanUp.Push(b.server.Close)
	if b.dir, err = b.parts.TempDir(); err != nil {
		return err
	}
	b.cleanUp.Push(func() error { return os.RemoveAll(b.dir) })
	return nil
}

func (b *bench) setUpBaselines() error {
	log.Print("Setting up the baselines...")
	if err := b.mountRoot(); err != nil {
		return err
	}
	return b.setUpPodman()
}

func (b *bench) newMachine(name string, options client.MachineOptions) (*client.Machine, error) {
	_, err := b.server.Client.CreateMachine(b.ctx, name, options)
	return b.server.Client.Machine(name), err
}

func (b *bench) destroyAll() error {
	machines, err := b.server.Client.ListMachines(b.ctx, client.ListOptions{})
	for _, m := range machines {
		err = errors.Join(err, b.server.Client.Machine(m.Name).Destroy(b.ctx))
	}
	return err
}

// answer returns when a real command's output has arrived from the machine.
func (b *bench) answer(m *client.Machine) error {
	out, err := m.Command(b.ctx, "echo", "ok").Output()
	if err == nil && string(out) != "ok\n" {
		err = fmt.Errorf("echo said %q", out)
	}
	return err
}
