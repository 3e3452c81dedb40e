//go:build soak

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
)

// churners is how many clients make and destroy machines at once.
const churners = 2

// busyWork computes a little and syncs a count, ten times a second.
const busyWork = `python3 -c '
import hashlib, itertools, os, time
count = os.open("count", os.O_WRONLY | os.O_CREAT)
for n in itertools.count():
    hashlib.sha256(bytes(1 << 20))
    os.pwrite(count, b"%12d" % n, 0)
    os.fsync(count)
    time.sleep(0.1)'`

// journalRound syncs often enough to go round a journal of 64 MiB, at three blocks each time.
const journalRound = `python3 -c '
import os
f = os.open("round", os.O_WRONLY | os.O_CREAT)
for n in range(6000):
    os.ftruncate(f, n % 2 + 1)
    os.fsync(f)'`

type crowdSize struct{ hibernated, paused, busy int }

func (s crowdSize) total() int { return s.hibernated + s.paused + s.busy }

func (s crowdSize) tenth() crowdSize {
	return crowdSize{(s.hibernated + 9) / 10, (s.paused + 9) / 10, (s.busy + 9) / 10}
}

// crowd is a server with many machines. Each has its name in its memory and on its disk.
type crowd struct {
	*site
	hibernated, paused, busy []string
	// pageSize is how many a timed list asks for, which the smallest crowd can fill too.
	pageSize int
	// visits counts the timed wakes, so that each takes another machine.
	visits int
}

func newCrowd(s *site) *crowd {
	c := &crowd{site: s}
	s.t.Cleanup(func() { // the server's own, one at a time, would outlast its patience
		ctx := context.Background()
		machines, err := s.Client.ListMachines(ctx, client.ListOptions{})
		err = errors.Join(err, severalAtOnce(ctx, len(machines), func(ctx context.Context, i int) error {
			return s.Client.Machine(machines[i].Name).Destroy(ctx)
		}))
		if err != nil {
			s.t.Error(err)
		}
	})
	return c
}

// severalAtOnce calls f with each number below n, until one call fails.
func severalAtOnce(ctx context.Context, n int, f func(context.Context, int) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(4)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		calls.Go(func() error { return inSteps(ctx, func(ctx context.Context) error { return f(ctx, i) }) })
	}
	return calls.Wait()
}

// crowdStep is one thing that a client does. Unlike a box's methods, it may run in any goroutine.
type crowdStep func(context.Context) error

func inSteps(ctx context.Context, steps ...crowdStep) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) do(steps ...crowdStep) {
	c.t.Helper()
	must(c.t, inSteps(c.t.Context(), steps...))
}

func (c *crowd) creates(name string) crowdStep {
	return func(ctx context.Context) error {
		_, err := c.Client.CreateMachine(ctx, name, client.MachineOptions{Labels: []string{"crowd"}})
		return err
	}
}

func (c *crowd) prints(name, script, want string) crowdStep {
	return func(ctx context.Context) error {
		var stderr bytes.Buffer
		cmd := c.Client.Machine(name).Command(ctx, "sh", "-c", script)
		cmd.Stderr = &stderr
		if out, err := cmd.Output(); err != nil || strings.TrimSpace(string(out)) != want {
			return errors.Join(fmt.Errorf("%s: %s: got %q and %q, want %q", name, script, out, &stderr, want), err)
		}
		return nil
	}
}

func (c *crowd) learns(name, word string) crowdStep {
	return c.prints(name, "echo "+word+" >/dev/shm/word; echo "+word+" >word", "")
}

// recalls fails for a machine that has lost its memory or its disk, or has another's.
func (c *crowd) recalls(name, word string) crowdStep {
	return c.prints(name, `read a </dev/shm/word; read b <word; echo "$a $b"`, word+" "+word)
}

func (c *crowd) becomes(name string, state client.State) crowdStep {
	m := c.Client.Machine(name)
	move := map[client.State]func(context.Context) (client.MachineInfo, error){client.Running: m.Wake, client.Paused: m.Pause, client.Hibernated: m.Hibernate}[state]
	return func(ctx context.Context) error {
		info, err := move(ctx)
		if err == nil && info.State != state {
			err = fmt.Errorf("%s is %s, want %s", name, info.State, state)
		}
		return err
	}
}

func (c *crowd) growTo(size crowdSize) {
	c.t.Helper()
	began := time.Now()
	grow := func(names *[]string, n int, kind string, last func(name string) crowdStep) {
		had := len(*names)
		for i := had; i < n; i++ {
			*names = append(*names, fmt.Sprintf("%s-%05d", kind, i))
		}
		must(c.t, severalAtOnce(c.t.Context(), n-had, func(ctx context.Context, i int) error {
			name := (*names)[had+i]
			return inSteps(ctx, c.creates(name), c.learns(name, name), last(name))
		}))
	}
	grow(&c.hibernated, size.hibernated, "cold", func(name string) crowdStep { return c.becomes(name, client.Hibernated) })
	grow(&c.paused, size.paused, "warm", func(name string) crowdStep { return c.becomes(name, client.Paused) })
	grow(&c.busy, size.busy, "busy", func(name string) crowdStep {
		return func(ctx context.Context) error {
			_, err := c.Client.Machine(name).Command(ctx, "sh", "-c", busyWork).StartDetached()
			return err
		}
	})
	if c.pageSize == 0 {
		c.pageSize = min(size.total(), 50)
	}
	c.checkAll()
	c.t.Logf("there are %d machines, after %s", size.total(), time.Since(began).Round(time.Second))
}

func (c *crowd) moveBusy(to client.State) {
	c.t.Helper()
	must(c.t, severalAtOnce(c.t.Context(), len(c.busy), func(ctx context.Context, i int) error { return c.becomes(c.busy[i], to)(ctx) }))
}

// setToWork wakes the busy machines.
func (c *crowd) setToWork() {
	c.t.Helper()
	c.moveBusy(client.Running)
	c.checkAll()
}

// fillJournals gives the busy machines' disks the size at which their work leaves them. Until a
// journal has gone round it grows, and then the part that a checkpoint shared becomes that one's own.
func (c *crowd) fillJournals() {
	c.t.Helper()
	must(c.t, severalAtOnce(c.t.Context(), len(c.busy), func(ctx context.Context, i int) error { return c.prints(c.busy[i], journalRound, "")(ctx) }))
}

// checkAll wants each machine in its state, in a list and in the counts, and the busy ones at work.
func (c *crowd) checkAll() {
	c.t.Helper()
	want, counts := map[string]client.State{}, map[client.State]int{}
	for state, names := range map[client.State][]string{client.Hibernated: c.hibernated, client.Paused: c.paused, client.Running: c.busy} {
		for _, name := range names {
			want[name] = state
		}
		counts[state] = len(names)
	}
	machines, err := c.Client.ListMachines(c.ctx(), client.ListOptions{})
	must(c.t, err)
	for i, m := range machines {
		if m.State != want[m.Name] || i > 0 && m.Name <= machines[i-1].Name {
			c.t.Fatalf("number %d in the list is %s, which is %s; want %q, and all in order", i, m.Name, m.State, want[m.Name])
		}
	}
	page, err := c.Client.ListMachinePage(c.ctx(), client.MachinePageOptions{Count: true})
	if must(c.t, err); len(machines) != len(want) || fmt.Sprint(page.Matching) != fmt.Sprint(counts) {
		c.t.Fatalf("the list has %d machines and counts %v, want %v", len(machines), page.Matching, counts)
	}
	for _, name := range c.busy {
		count := func() int {
			n, _ := strconv.Atoi(c.box(name).sh("cat count 2>/dev/null || true")) // 0 before its first
			return n
		}
		first := count()
		await(c.t, name+" to go on with its work", func() bool { return count() > first })
	}
}

// churn makes, uses and destroys machines for a time, and returns how many rounds that took.
func (c *crowd) churn(length time.Duration) int {
	c.t.Helper()
	var rounds atomic.Int64
	clients, ctx := errgroup.WithContext(c.t.Context())
	end := time.Now().Add(length)
	for i := range churners {
		clients.Go(func() (err error) {
			for more := true; more; more = err == nil && time.Now().Before(end) {
				err = c.churnRound(ctx, fmt.Sprint("passing-", rounds.Add(1)), c.hibernated[i], c.paused[i])
			}
			return err
		})
	}
	must(c.t, clients.Wait())
	return int(rounds.Load())
}

// churnRound takes a new machine through its life, and visits two of the crowd.
func (c *crowd) churnRound(ctx context.Context, name, cold, warm string) error {
	m, copyName := c.Client.Machine(name), name+"-copy"
	var saved client.Checkpoint
	return inSteps(ctx,
		c.creates(name), c.learns(name, name), c.prints(name, "head -c 4M /dev/urandom >data", ""),
		func(ctx context.Context) (err error) {
			saved, err = m.CreateCheckpoint(ctx, client.CheckpointOptions{})
			return err
		},
		c.learns(name, "later"),
		c.becomes(name, client.Paused), c.recalls(name, "later"),
		c.becomes(name, client.Hibernated), c.recalls(name, "later"),
		func(ctx context.Context) error {
			_, err := m.Fork(ctx, client.ForkOptions{Names: []string{copyName}})
			return err
		},
		func(ctx context.Context) error {
			_, err := m.Restore(ctx, saved.ID)
			return err
		},
		c.prints(name, "cat word", name), c.recalls(copyName, "later"),
		c.lists, m.Destroy, c.Client.Machine(copyName).Destroy,
		c.recalls(cold, cold), c.becomes(cold, client.Hibernated),
		c.recalls(warm, warm), c.becomes(warm, client.Paused),
	)
}

func (c *crowd) lists(ctx context.Context) error {
	page, err := c.Client.ListMachinePage(ctx, client.MachinePageOptions{Limit: c.pageSize})
	if err == nil && len(page.Machines) != c.pageSize {
		err = fmt.Errorf("a page has %d machines, want %d", len(page.Machines), c.pageSize)
	}
	return err
}
