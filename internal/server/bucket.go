package server

import (
	"context"

	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
)

// serveBucket starts the upkeep of the object store.
func (n *node) serveBucket(ctx context.Context, s config.Settings, api *sprites.Config) (stop func(), err error) {
	c := n.backups.claim
	if c == nil {
		return func() {}, n.warnOfNoStore(ctx, s)
	}
	api.Bucket.Keeper, stop, err = backup.Start(ctx, backup.Config{
		Archive: c.archive, Location: c.bucket.String(), Store: n.store, Data: s.Data,
		Cluster: n.cluster, Machines: n.machines, Journal: n.journal, Log: api.Log,
		Claim: func(ctx context.Context) error {
			_, err := c.open(ctx)
			return err
		},
	})
	return stop, err
}
