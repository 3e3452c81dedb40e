package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/wire"
)

// acceptRetry is the pause after a listener fails, as when descriptors run out.
const acceptRetry = 100 * time.Millisecond

func proxyCommand() *cobra.Command {
	var stdio string
	cmd := &cobra.Command{
		Use:        "proxy NAME [[ADDRESS:]LOCAL:]PORT...",
		SuggestFor: []string{"forward", "tunnel"},
		Short:      "Forward local TCP ports to a machine, until interrupted",
		Long: `Listen on this computer's loopback, and forward each connection to a port of a machine.
LOCAL defaults to PORT, and 0 is any free one. A connection wakes the machine.

The connections travel through the API, so this works wherever the CLI does.`,
		Example: `  roost proxy web 3000
  roost proxy db 15432:5432 16379:6379
  ssh -o ProxyCommand='roost proxy web -W 22' sprite@web`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("stdio") {
				return takes("NAME")(cmd, args)
			}
			return takes("NAME", "PORT...")(cmd, args)
		},
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			if cmd.Flags().Changed("stdio") {
				return proxyStdio(cmd, m, stdio)
			}
			return proxyPorts(cmd, m, args)
		}),
	}
	cmd.Flags().StringVarP(&stdio, "stdio", "W", "", "join stdin and stdout to `[HOST:]PORT`, as seen from the machine")
	return withJSON(cmd)
}

func proxyStdio(cmd *cobra.Command, m *client.Machine, target string) error {
	if wantsJSON(cmd) {
		return usagef("--json cannot go with --stdio, which needs stdout for the connection")
	}
	host, portText, _ := cutLastColon(target)
	port, err := parsePort(portText)
	if err != nil {
		return err
	}
	conn, err := m.DialHost(cmd.Context(), cmp.Or(strings.Trim(host, "[]"), "localhost"), port)
	if err != nil {
		return err
	}
	defer conn.Close()
	sent := make(chan error, 1)
	go func() {
		_, err := io.Copy(conn, os.Stdin)
		if err != nil && !errors.Is(err, net.ErrClosed) { // stdin failed, so its data has no proper end
			sent <- err
			_ = conn.Abort()
			return
		}
		_ = conn.CloseWrite() // the reader learns of a break
		sent <- nil
	}()
	if _, err := io.Copy(os.Stdout, conn); err != nil {
		select {
		case inputErr := <-sent:
			return cmp.Or(inputErr, err)
		default:
			return err
		}
	}
	if isTerminal(os.Stdin) {
		return nil
	}
	// The other end may only have finished talking, and still want the input.
	os.Stdout.Close()
	return <-sent
}

// forward is a local listener and the port that it leads to.
type forward struct {
	Local string `json:"local"`
	Port  int    `json:"port"`

	listener *net.TCPListener
}

func proxyPorts(cmd *cobra.Command, m *client.Machine, args []string) error {
	mappings := make([]portMapping, len(args))
	for i, arg := range args {
		var err error
		if mappings[i], err = parsePortMapping(arg); err != nil {
			return err
		}
	}
	if _, err := m.Info(cmd.Context()); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var forwards []forward
	var lines []string
	for _, mapping := range mappings {
		network := "tcp"
		if mapping.address.Is4() {
			network = "tcp4" // or 0.0.0.0 would open every IPv6 address too
		}
		listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(mapping.outside()))
		if err != nil {
			return fmt.Errorf("%w; choose another local port, or any free one with: roost proxy %s 0:%d", err, m.Name(), mapping.inner)
		}
		context.AfterFunc(ctx, func() { listener.Close() })
		f := forward{Local: listener.Addr().String(), Port: mapping.inner, listener: listener}
		warnIfExposed(cmd, mapping.address, f.Local)
		forwards = append(forwards, f)
		lines = append(lines, fmt.Sprintf("Forwarding %s to port %d of %s.", f.Local, f.Port, m.Name()))
	}
	if err := done(cmd, forwards, "%s", strings.Join(lines, "\n")); err != nil {
		return err
	}
	var accepting sync.WaitGroup
	for _, f := range forwards {
		accepting.Go(func() { f.serve(ctx, cmd, m, giveUp) })
	}
	accepting.Wait()
	if cause := context.Cause(ctx); lostAccess(cause) {
		return cause
	}
	return nil
}

// lostAccess reports whether no later connection would fare better.
func lostAccess(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && (e.StatusCode == http.StatusUnauthorized || e.StatusCode == http.StatusForbidden)
}

// serve leaves the open connections to end with the program.
func (f forward) serve(ctx context.Context, cmd *cobra.Command, m *client.Machine, giveUp func(error)) {
	for {
		local, err := f.listener.AcceptTCP()
		if ctx.Err() != nil {
			return
		} else if err != nil {
			notef(cmd, "roost: %v", err)
			time.Sleep(acceptRetry)
			continue
		}
		wire.ResetOnExit(local)
		go func() {
			remote, err := m.Dial(ctx, f.Port)
			if err == nil {
				wire.Splice(local, remote)
				err = remote.Err()
			} else {
				defer func() { _ = wire.Abort(local) }() // a reset is all that TCP can say
			}
			if lostAccess(err) {
				giveUp(err)
			} else if remote == nil {
				notef(cmd, "roost: %v", err)
			}
		}()
	}
}
