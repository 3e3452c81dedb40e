package main

import (
	"errors"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/devserver"
)

// cluster runs a command in one machine, through its own node and through another.
func (b *benchmark) cluster() (_ []row, err error) {
	c, err := devserver.StartCluster(devserver.ClusterOptions{Isolation: "gvisor", Nodes: make([]devserver.NodeOptions, 2)})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	own, other := c.Nodes[0], c.Nodes[1]
	if _, err := own.Client.CreateMachine(b.ctx, "far", client.MachineOptions{Node: own.Name}); err != nil {
		return nil, err
	}
	// The first backup would otherwise run during the measurement.
	if _, err := own.Client.Machine("far").BackUp(b.ctx); err != nil {
		return nil, err
	}
	through := func(n *devserver.Node) bench.Trial {
		return bench.Only(func() error { return n.Client.Machine("far").Command(b.ctx, "true").Run() })
	}
	r, err := b.interleave(b.runs.Quick(), through(other), through(own))
	if err != nil {
		return nil, err
	}
	return []row{compare("`true` through another node", r[0].Took, "through its own", r[1].Took, 1.5)}, nil
}
