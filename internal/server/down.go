package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/setup"
)

// Down hibernates the machines of a data directory that has no server, and
// releases the host. It calls report for each machine that it puts to sleep.
func Down(ctx context.Context, s config.Settings, log *slog.Logger, report func(machine.Info)) error {
	s.Idle, s.HibernateAfter, s.Stock = 0, 0, config.Stock{}
	s.Accel = config.TCG // nothing boots, so there is no need to probe KVM
	s.Backup = config.Backup{}
	if !s.Data.IsNode() {
		s.Cluster = config.Cluster{} // only a server founds a cluster
	} else if _, err := os.Stat(s.Data.Run()); errors.Is(err, fs.ErrNotExist) {
		return release(ctx, s.Data) // which needs no database
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	patience := time.Now().Add(s.Cluster.Lease + 5*time.Second)
	n, err := openNode(ctx, s, log, opening{end: end, waiting: func(why error) {
		if time.Now().After(patience) {
			end(fmt.Errorf("the server has stopped, but the machines cannot hibernate, and stay frozen in memory; try again later: %w", why))
		}
	}})
	if errors.Is(err, cluster.ErrRemoved) {
		return release(ctx, s.Data)
	} else if err != nil {
		return err
	}
	return errors.Join(n.machines.SleepAll(ctx, report), n.close(context.WithoutCancel(ctx)))
}

// release clears the host of a node that runs no machine of its own.
func release(ctx context.Context, data datadir.Dir) error {
	lock, err := data.Lock()
	if err != nil {
		return err
	}
	return errors.Join(setup.Release(context.WithoutCancel(ctx), data), lock.Close())
}
