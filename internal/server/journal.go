package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/metrics"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/webhook"
)

const policySweepInterval = 10 * time.Minute

// serveJournal starts the metrics, the following of other nodes, and the leader's chores. Only
// a server that serves does these: roost down is not told how long records are kept.
func (n *node) serveJournal(ctx context.Context, s config.Settings, api *sprites.Config) (stop func(), err error) {
	figures := metrics.New(api.Version, metrics.Sources{
		Store: n.store, Journal: n.journal, Pool: n.pool.Capacity, DataDir: string(s.Data),
		States: n.machines.States, Memory: n.machines.HostMemory, Usage: n.meter.Totals, Refusals: n.machines.EgressRefusals,
	}, api.Log)
	webhooks, err := webhook.Open(ctx, webhook.Config{
		Store: n.store, Journal: n.journal, Secrets: n.secrets, Dialer: n.network.Dialer(), Log: api.Log,
		Attempted: func(org string, result webhook.Result) { figures.Webhook(org, string(result)) },
	})
	if err != nil {
		return nil, err
	}
	stopCounting := n.machines.Watch(func(c machine.Change) {
		if !c.Created && c.After.State == machine.Running && c.Before.State != machine.Running {
			figures.Wake(c.After.Org, string(c.Before.State))
		}
	})
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() { n.store.Poll(ctx, store.Moment, api.Log, "follow the other nodes' changes", n.store.CatchUp) })
	background.Go(func() { n.journal.Follow(ctx) })
	background.Go(func() { n.meter.Follow(ctx, api.Log) })
	background.Go(func() {
		n.cluster.WhileLeader(ctx, func(term context.Context) { n.doChores(term, s, webhooks, api.Log) })
	})
	api.Journal = sprites.JournalConfig{Records: n.journal, Webhooks: webhooks, Metrics: figures, Arguments: s.Journal.Arguments, Stopping: ctx.Done()}
	return func() {
		cancel()
		stopCounting()
		background.Wait()
		webhooks.Close()
	}, nil
}

// doChores does what one node does for all, until its term as the leader ends.
func (n *node) doChores(term context.Context, s config.Settings, webhooks *webhook.Service, log *slog.Logger) {
	var chores sync.WaitGroup
	chores.Go(func() { webhooks.Deliver(term) })
	chores.Go(func() { n.meter.Lead(term, log) })
	chores.Go(func() {
		n.journal.Expire(term, journal.Retention{Audit: s.Journal.AuditRetention, Events: s.Journal.EventRetention})
	})
	n.store.Poll(term, policySweepInterval, log, "delete unused egress policies", n.machines.DeleteAbandonedPolicies)
	chores.Wait()
}
