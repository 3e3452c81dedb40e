package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/process"
)

const (
	headerTimeout   = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
)

// Serve runs the server until ctx ends. Machines go on running without it. It
// calls ready once clients can connect.
func Serve(ctx context.Context, s config.Settings, version string, log *slog.Logger, ready func()) (err error) {
	n, err := openNode(ctx, s, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.close(context.WithoutCancel(ctx))) }()
	tokens := n.tokens
	if err := tokens.EnsureAdmin(ctx, s.Data.AdminToken()); err != nil {
		return fmt.Errorf("write the admin token: %w", err)
	}

	listener, err := listen(s.Listen)
	if err != nil {
		return fmt.Errorf("%w; stop what uses that address, or choose another with --listen", err)
	}
	// Cut before the machines are let go, so that attached clients see a broken
	// connection, which they resume, and not a lost machine.
	defer listener.cut()

	images := &catalog.Catalog{Machines: n.machines, Network: n.network, Log: log, MaxBytes: s.MaxImageBytes}
	defer images.StopBuilds()
	apiConfig := sprites.Config{Machines: n.machines, Catalog: images, Tokens: tokens, Version: version, Log: log}
	apiConfig.Guard.Machines = n.machines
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
	stopInside, err := serveInside(ctx, &apiConfig)
	if err != nil {
		return err
	}
	defer stopInside()
	web, stopWays, err := serveWays(ctx, s, n, listener, urls, apiConfig)
	if err != nil {
		return err
	}
	defer stopWays()

	// Whoever started the server waits for these files, so nothing may fail after them.
	url := localURL(listener.address())
	if err := atomicfile.Write(s.Data.URLFile(), []byte(url+"\n"), 0o644); err != nil {
		return err
	}
	if err := process.Record(s.Data.PIDFile(), os.Getpid()); err != nil {
		return err
	}

	api := &http.Server{
		Handler:           urls.Before(web),
		TLSConfig:         urls.tls,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	host := n.machines.Host()
	log.Info("listening on "+url, "isolation", host.Isolation, "reason", host.IsolationReason, "data", s.Data,
		"urls", urls.Site.URL(machine.Ref{Org: auth.DefaultOrg, Name: "NAME"}, 0), "version", version)
	ready()
	failed := make(chan error, 2)
	go func() { failed <- api.Serve(listener) }()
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
