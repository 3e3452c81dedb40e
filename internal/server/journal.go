package server

import (
	"context"
	"fmt"
	"sync"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/metrics"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/webhook"
)

// serveJournal starts the metrics, the webhooks and the expiry of old records. Only a
// server that serves does these: roost down is not told how long records are kept.
func (n *node) serveJournal(ctx context.Context, s config.Settings, api *sprites.Config) (stop func(), err error) {
	figures := metrics.New(api.Version, metrics.Sources{
		Store: n.store, Journal: n.journal, Pool: n.pool.Capacity, DataDir: string(s.Data),
		Memory: n.machines.HostMemory, Usage: n.meter.Totals, Refusals: n.machines.EgressRefusals,
	}, api.Log)
	webhooks, err := webhook.Open(ctx, webhook.Config{
		Store: n.store, Journal: n.journal, Secrets: n.secrets, Dialer: n.network.Dialer(), Log: api.Log,
		Attempted: func(org string, result webhook.Result) { figures.Webhook(org, string(result)) },
	})
	if err != nil {
		return nil, fmt.Errorf("read the webhooks: %w", err)
	}
	stopCounting := n.machines.Watch(func(c machine.Change) {
		if !c.Created && c.After.State == machine.Running && c.Before.State != machine.Running {
			figures.Wake(c.After.Org, string(c.Before.State))
		}
	})
	ctx, cancel := context.WithCancel(ctx)
	var expiry sync.WaitGroup
	expiry.Go(func() { n.store.Poll(ctx, store.Moment, api.Log, "follow the other nodes' changes", n.store.CatchUp) })
	expiry.Go(func() {
		n.journal.Expire(ctx, journal.Retention{Audit: s.Journal.AuditRetention, Events: s.Journal.EventRetention})
	})
	api.Journal = sprites.JournalConfig{Records: n.journal, Webhooks: webhooks, Metrics: figures, Arguments: s.Journal.Arguments, Stopping: ctx.Done()}
	return func() {
		cancel()
		stopCounting()
		webhooks.Close()
		expiry.Wait()
	}, nil
}
