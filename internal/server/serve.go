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
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/process"
)

const (
	headerTimeout   = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
)

// Serve runs the server until ctx ends. Machines go on running without it.
func Serve(ctx context.Context, s config.Settings, version string, log *slog.Logger) (err error) {
	n, err := openNode(ctx, s, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.close(context.WithoutCancel(ctx))) }()
	tokens := auth.NewTokens(n.store)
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
	url := localURL(listener.Addr().(*net.TCPAddr))
	if err := atomicfile.Write(s.Data.URLFile(), []byte(url+"\n"), 0o644); err != nil {
		return err
	}
	if err := process.Record(s.Data.PIDFile(), os.Getpid()); err != nil {
		return err
	}

	apiConfig := sprites.Config{Machines: n.machines, Tokens: tokens, Version: version, Log: log}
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

	api := &http.Server{
		Handler:           sprites.New(apiConfig),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	host := n.machines.Host()
	log.Info("listening on "+url, "isolation", host.Isolation, "reason", host.IsolationReason, "data", s.Data, "version", version)
	failed := make(chan error, 1)
	go func() { failed <- api.Serve(listener) }()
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
