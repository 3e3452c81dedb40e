package server

import (
	"context"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/machine"
)

// backups is a node's part of the object store.
type backups struct{}

// openBackups comes before the machines, and needs no closing.
func (n *node) openBackups(context.Context, config.Settings, *machine.Config) error { return nil }

// serveBucket starts the upkeep of the object store.
func (n *node) serveBucket(context.Context, config.Settings, *sprites.Config) (stop func(), err error) {
	return func() {}, nil
}
