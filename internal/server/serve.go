package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/hardware"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	headerTimeout   = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
)

// Serve runs the server until ctx ends. Machines go on running without it. It
// calls ready once clients can connect.
func Serve(ctx context.Context, s config.Settings, version string, log *slog.Logger, ready func()) error {
	d := &door{settings: s, log: log, ready: ready}
	defer d.waited()
	for {
		serving, end := context.WithCancelCause(ctx)
		err := serve(serving, d, opening{version: cmp.Or(version, "unknown"), waiting: d.wait, end: end})
		end(nil)
		fenced := errors.Is(context.Cause(serving), errFenceMoved) || errors.Is(err, store.ErrFenced)
		switch {
		case errors.Is(err, cluster.ErrRemoved):
			return errors.Join(err, release(ctx, s.Data))
		case !s.Data.IsNode():
			return err
		case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
			return nil // it was told to stop while it waited
		case ctx.Err() != nil || !fenced && !errors.Is(err, store.ErrUnreachable):
			return err
		}
		log.Warn("starting again, from the records", "error", cmp.Or(err, errFenceMoved))
	}
}

// serve is one server's life. A node's ends if its fence moves, since all that it has in
// memory may then be wrong.
func serve(ctx context.Context, d *door, how opening) (err error) {
	s, log, version := d.settings, d.log, how.version
	n, err := openNode(ctx, s, log, how)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.close(context.WithoutCancel(ctx))) }()
	if n.cluster != nil { // only now, so that a setting that is refused replaces none that works
		if err := config.Remember(s.Data, s.OfNode()); err != nil {
			return err
		}
	}
	tokens := n.tokens
	if err := tokens.EnsureAdmin(ctx, s.Data.AdminToken()); err != nil {
		return fmt.Errorf("write the admin token: %w", err)
	}

	if s.Cluster.Role == config.RoleWorker {
		s = asWorker(s)
	}
	listener, err := d.listen()
	if err != nil {
		return fmt.Errorf("%w; stop what uses that address, or choose another with --listen", err)
	}
	// Cut before the machines are let go, so that attached clients see a broken
	// connection, which they resume, and not a lost machine.
	defer listener.cut()

	images := &catalog.Catalog{Machines: n.machines, Network: n.network, Log: log, MaxBytes: s.MaxImageBytes}
	defer images.StopBuilds()
	apiConfig := sprites.Config{Machines: n.machines, Catalog: images, Tokens: tokens, Hardware: hardware.Describe(s.Data.Pool()), Version: version, Log: log}
	apiConfig.Guard.Machines, apiConfig.Nodes.Cluster = n.machines, n.cluster
	apiConfig.Meter = sprites.MeterConfig{Meter: n.meter, Prices: s.Meter.Prices}
	stopJournal, err := n.serveJournal(ctx, s, &apiConfig)
	if err != nil {
		return err
	}
	defer stopJournal()
	tokens.OnOrgDeleted(apiConfig.Journal.Metrics.Forget)
	n.serveConnectors(&apiConfig)
	stopBucket, err := n.serveBucket(ctx, s, &apiConfig)
	if err != nil {
		return err
	}
	defer stopBucket()
	urls, err := openURLs(ctx, s, n, listener, &apiConfig)
	if err != nil {
		return err
	}
	defer urls.close()
	stopPorts, err := servePorts(ctx, &apiConfig)
	if err != nil {
		return err
	}
	defer stopPorts()
	defer serveInside(apiConfig)()
	defer n.serveMoves(ctx, &apiConfig)()
	web, stopWays, err := serveWays(ctx, s, n, listener, urls, apiConfig)
	if err != nil {
		return err
	}
	defer stopWays()

	defer n.serveCluster(ctx)()

	// Whoever started the server waits for this, so nothing may fail after it.
	d.waited()
	if err := d.announce(listener); err != nil {
		return err
	}

	api := &http.Server{
		Handler:           n.cluster.Guard(urls.Before(web)),
		TLSConfig:         urls.tls,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 2)
	if self := n.cluster.Self(); n.cluster != nil {
		log.Info("listening for other nodes on "+self.Address, "node", self.Name, "role", self.Role, "region", self.Region)
	}
	if host := n.machines.Host(); listener.bound() {
		log.Info("listening on "+localURL(listener.address()), "isolation", host.Isolation, "reason", host.IsolationReason, "data", s.Data,
			"urls", urls.Site.URL(machine.Ref{Org: auth.DefaultOrg, Name: "NAME"}, 0), "version", version)
		go func() { failed <- api.Serve(listener) }()
	}
	d.ready()
	if urls.https != nil {
		go func() { failed <- api.ServeTLS(urls.https, "", "") }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("shutting down; machines keep running")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = api.Shutdown(grace) // what outlasts the grace is cut
	return nil
}

// localURL is how a client on this host reaches the listener.
func localURL(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: addr.Port}
	}
	return "http://" + addr.String()
}
