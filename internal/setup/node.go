package setup

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/store"
)

// nodeChecks has none for a single host.
func nodeChecks(ctx context.Context, s config.Settings) []Check {
	if s.Cluster.Database == "" {
		return nil
	}
	checks := []Check{
		check("database", "mend PostgreSQL, the way to it, or --database", func() (string, error) {
			if !s.Data.IsNode() {
				_, err := store.PeekAuthority(ctx, s.Cluster.Database)
				return "answers", err
			}
			id, err := cluster.LoadIdentity(s.Data)
			if err != nil {
				return "", err
			}
			return "holds the cluster of the node " + id.Name, id.CheckDatabase(ctx, s.Cluster.Database)
		}),
		check("freezer", "mount it, or use cgroup v2", func() (string, error) {
			group, err := cgroup.New(s.Data.Cgroup())
			if err != nil {
				return "", err
			}
			return "available", group.CanFreeze()
		}),
	}
	server, err := process.Open(s.Data.PIDFile())
	if err != nil {
		return checks
	}
	defer server.Close()
	return append(checks, check("node", "see the server's log", func() (string, error) {
		if why := Waiting(s.Data); why != "" {
			return "", errors.New(why)
		} else if watchdog.PID(s.Data) == 0 {
			return "", errors.New("the server runs without its watchdog")
		}
		return "the server and its watchdog run", nil
	}))
}

// Waiting says why a node's server has not started yet. It is empty if it has, or has ended.
func Waiting(data datadir.Dir) string {
	why, _ := os.ReadFile(data.NodeWaiting()) // there is such a file only while it waits
	return strings.TrimSpace(string(why))
}
