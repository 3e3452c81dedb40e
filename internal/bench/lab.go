package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/client"
)

// patience bounds a call that an interruption must not cut short.
const patience = 5 * time.Minute

// Lab makes machines under names of its own, and destroys no others.
type Lab struct {
	client  *client.Client
	options client.MachineOptions
	prefix  string

	mu    sync.Mutex
	count int
	// names are those of the machines that may exist.
	names map[string]bool
}

// NewLab returns a lab whose machines all have those options. Call Clear.
func NewLab(c *client.Client, options client.MachineOptions) *Lab {
	return &Lab{client: c, options: options, prefix: "bench-" + strings.ToLower(rand.Text()[:12]) + "-", names: map[string]bool{}}
}

// Prefix begins the name of each of its machines.
func (l *Lab) Prefix() string { return l.prefix }

// Machine is one of a lab's.
type Machine struct {
	*client.Machine
	lab *Lab
	// holds says that it runs the program of HoldMemory.
	holds bool
	// birth is the timing of its create.
	birth client.Timing
}

func (l *Lab) name() *Machine {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	name := fmt.Sprint(l.prefix, l.count)
	l.names[name] = true
	return &Machine{Machine: l.client.Machine(name), lab: l}
}

// steadily lets a call end although ctx does. A server finishes a machine that it has
// begun, which could then appear after Clear.
func steadily(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return call(ctx)
}

// New creates a machine with that many MiB in use, or an idle one for 0, and waits for its
// first command's output.
func (l *Lab) New(ctx context.Context, mebibytes int) (*Machine, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m := l.name()
	err := steadily(ctx, func(ctx context.Context) error {
		_, err := l.client.CreateMachine(client.WithTiming(ctx, &m.birth), m.Name(), l.options)
		return err
	})
	if err != nil {
		return nil, err
	}
	if m.holds = mebibytes > 0; m.holds {
		return m, sayOK(m.command(ctx, HoldMemory(mebibytes)))
	}
	return m, m.Answer(ctx)
}

// Copies forks the machine into that many.
func (m *Machine) Copies(ctx context.Context, count int) (copies []*Machine, timing client.Timing, _ error) {
	var options client.ForkOptions
	for range count {
		child := m.lab.name()
		child.holds = m.holds
		copies, options.Names = append(copies, child), append(options.Names, child.Name())
	}
	err := steadily(ctx, func(ctx context.Context) error {
		_, err := m.Fork(client.WithTiming(ctx, &timing), options)
		return err
	})
	return copies, timing, err
}

// Destroy works after ctx has ended too.
func (m *Machine) Destroy(ctx context.Context) error { return m.lab.destroy(ctx, m.Name()) }

func (l *Lab) destroy(ctx context.Context, name string) error {
	if err := steadily(ctx, l.client.Machine(name).Destroy); err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.names, name)
	return nil
}

// Clear destroys the lab's machines, after ctx has ended too. It returns the first failure.
func (l *Lab) Clear(ctx context.Context) (first error) {
	l.mu.Lock()
	names := slices.Sorted(maps.Keys(l.names))
	l.mu.Unlock()
	for _, name := range names {
		if err := l.destroy(ctx, name); first == nil {
			first = err
		}
	}
	return first
}

// Answer returns when a real command's output has arrived from the machine.
func (m *Machine) Answer(ctx context.Context) error { return sayOK(m.Command(ctx, "echo", "ok")) }

// Script runs a line of sh.
func (m *Machine) Script(ctx context.Context, line string) error {
	if out, err := m.Command(ctx, "sh", "-c", line).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, out)
	}
	return nil
}

func (m *Machine) command(ctx context.Context, args []string) *client.Cmd {
	return m.Command(ctx, args[0], args[1:]...)
}

func sayOK(cmd *client.Cmd) error {
	out, err := cmd.CombinedOutput()
	if _, failed := errors.AsType[*client.ExitError](err); failed || err == nil && string(out) != "ok\n" {
		return errors.Join(fmt.Errorf("%s said %.500q", cmd.Args[0], out), err)
	}
	return err
}
