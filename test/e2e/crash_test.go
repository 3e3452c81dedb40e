package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
)

func TestMachinesOutliveTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		states := []client.State{client.Running, client.Paused, client.Hibernated, client.Stopped}
		for _, state := range states {
			b := s.create(string(state))
			b.startWitness(string(state))
			b.sh("echo " + string(state) + " >note")
			b.checkpoint(client.CheckpointOptions{})
		}
		s.box("paused").pause()
		s.box("hibernated").hibernate()
		s.box("stopped").stop()

		s.Kill()
		if !s.vm { // as a server that dies in the middle of a checkpoint leaves them
			disks, _ := filepath.Glob(filepath.Join(s.Data.Run(), "machines", "*", "disk"))
			if len(disks) != 2 {
				t.Fatalf("the mounted disks are %v, want two", disks)
			}
			for _, disk := range disks {
				must(t, exec.Command("fsfreeze", "--freeze", disk).Run())
			}
		}
		s.Restart()

		s.wantNoLeaks()
		for _, state := range states {
			b, witness := s.box(string(state)), string(state)+" 1"
			if state == client.Stopped {
				witness = "gone"
			}
			if got := b.info().State; got != state {
				t.Errorf("a %s machine came back %s", state, got)
			}
			b.want("cat note; echo more >>note; "+askWitness, string(state)+"\n"+witness)
			if id := b.checkpoint(client.CheckpointOptions{}); id != "v2" {
				t.Errorf("the checkpoint after v1 is %s", id)
			}
		}
	})
}

// killMidway kills the server at a random moment of each operation, several times
// over. Whether or not the operation took effect, the machine has all that it had.
func killMidway(t *testing.T, s *site, rounds int, stocked bool) {
	random := rand.New(rand.NewPCG(*seed, 0))
	b := s.createWith("m", s.usualSize())
	b.startWitness("alive")
	operations := []struct {
		name string
		run  func(ctx context.Context) error
	}{
		{"create", func(ctx context.Context) error {
			_, err := s.Client.CreateMachine(ctx, "extra", s.usualSize())
			return err
		}},
		{"fork and destroy", func(ctx context.Context) error {
			if _, err := b.Fork(ctx, client.ForkOptions{Names: []string{"extra"}}); err != nil {
				return err
			}
			return s.box("extra").Destroy(ctx)
		}},
		{"checkpoint", func(ctx context.Context) error {
			_, err := b.CreateCheckpoint(ctx, client.CheckpointOptions{Memory: true})
			return err
		}},
		{"fork a checkpoint", func(ctx context.Context) error {
			_, err := b.Fork(ctx, client.ForkOptions{Names: []string{"extra"}, Checkpoint: lastCheckpoint(b)})
			return err
		}},
		{"restore", func(ctx context.Context) error { _, err := b.Restore(ctx, lastCheckpoint(b)); return err }},
		{"pause", func(ctx context.Context) error { _, err := b.Pause(ctx); return err }},
		{"hibernate", func(ctx context.Context) error { _, err := b.Hibernate(ctx); return err }},
	}
	asked := 0
	for _, op := range operations {
		var span time.Duration // how long the operation takes; the first round measures it
		for round := range rounds + 1 {
			asked++
			b.want(fmt.Sprintf("echo %d >>log; wc -l <log; %s", asked, askWitness), fmt.Sprintf("%d\nalive %[1]d", asked))
			if op.name == "restore" {
				b.checkpoint(client.CheckpointOptions{Memory: true})
			}
			if stocked {
				s.awaitStock()
			}
			start, done := time.Now(), make(chan error, 1)
			go func() { done <- op.run(s.ctx()) }()
			if round == 0 {
				must(t, <-done)
				span = time.Since(start)
			} else {
				time.Sleep(time.Duration(random.Float64() * float64(span)))
				s.Kill()
				t.Logf("killed %v into %s: %v", time.Since(start).Round(time.Millisecond), op.name, <-done)
				s.Restart()
			}
			s.wantNoLeaks()
			if len(s.names()) > 1 {
				s.box("extra").want("echo whole", "whole")
				must(t, s.box("extra").Destroy(s.ctx()))
			}
		}
	}
	b.want(askWitness, fmt.Sprint("alive ", asked+1))
}

// lastCheckpoint is "" if the server is gone.
func lastCheckpoint(b box) string {
	checkpoints, err := b.Checkpoints(b.ctx())
	if err != nil {
		return ""
	}
	return checkpoints[len(checkpoints)-1].ID
}

func TestTheServerIsKilledMidway(t *testing.T) {
	// The slow suite has both boundaries, with nothing in stock.
	on(t, "gvisor", func(t *testing.T, s *site) { killMidway(t, s, 1, true) }, devserver.WithStock...)
}
