package server

import (
	"context"
	stdlog "log"
	"log/slog"

	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/machine"
)

// openConnectors gives the machines their connectors.
func (n *node) openConnectors(ctx context.Context, cfg *machine.Config, log *slog.Logger) (err error) {
	n.connectors, err = connector.Open(ctx, connector.Config{
		Store: n.store, Secrets: n.secrets, Journal: n.journal, Dial: n.network.Dialer().DialContext, Log: log,
	})
	if err != nil {
		return err
	}
	stdlog.SetOutput(connector.WithoutAnswers(stdlog.Writer()))
	n.tokens.OnOrgDeleted(n.connectors.Forget)
	cfg.Connectors = n.connectors
	return nil
}

// serveConnectors gives the API its connectors, and lets it see which a machine would get.
func (n *node) serveConnectors(api *sprites.Config) {
	api.Connectors.Service = n.connectors
	api.Guard.Connectors = func(org, name string, labels []string) (ids []string) {
		for _, c := range n.connectors.List(org) {
			if c.Policy.Admits(connector.Machine{Org: org, Name: name, Labels: labels}) {
				ids = append(ids, c.ID)
			}
		}
		return ids
	}
}
