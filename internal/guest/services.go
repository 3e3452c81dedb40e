package guest

import (
	"context"
	"io"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// Services describes the machine's services, in order of name.
func (c *Client) Services(ctx context.Context) ([]wire.Service, error) {
	return collect[wire.Service](ctx, c, wire.Request{Op: wire.OpServices})
}

// Service describes one service.
func (c *Client) Service(ctx context.Context, name string) (wire.Service, error) {
	return askWith[wire.Service](ctx, c, wire.OpService, wire.ServiceCall{Name: name})
}

// HTTPService returns the service that has an HTTP port, or zero if none has. It
// sets that service off if it is not running, and does not wait for it to listen.
func (c *Client) HTTPService(ctx context.Context) (wire.HTTPService, error) {
	s, err := ask[wire.HTTPService](ctx, c, wire.Request{Op: wire.OpHTTPService})
	if s.Port < 0 || s.Port > 65535 {
		return wire.HTTPService{}, malformed("port %d", s.Port)
	}
	s.Name = printable(s.Name, 64)
	return s, err
}

// DeleteService stops a service and forgets it.
func (c *Client) DeleteService(ctx context.Context, name string) error {
	return c.tellWith(ctx, wire.OpDeleteService, wire.ServiceCall{Name: name})
}

// SignalService signals a service's own process.
func (c *Client) SignalService(ctx context.Context, name, signal string) error {
	return c.tellWith(ctx, wire.OpSignalService, wire.ServiceCall{Name: name, Signal: signal})
}

// PutService defines a service and starts it. The feed, like those of StartService
// and RestartService, ends when the program has run for follow or has failed.
func (c *Client) PutService(ctx context.Context, name string, d wire.ServiceDefinition, follow time.Duration) (*ServiceFeed, error) {
	return c.feed(ctx, wire.OpPutService, wire.ServiceCall{Name: name, Definition: d, Follow: follow})
}

// StartService starts a service, after those that it needs, unless it is running.
func (c *Client) StartService(ctx context.Context, name string, follow time.Duration) (*ServiceFeed, error) {
	return c.feed(ctx, wire.OpStartService, wire.ServiceCall{Name: name, Follow: follow})
}

// RestartService stops a service if it is running, and starts it.
func (c *Client) RestartService(ctx context.Context, name string, follow time.Duration) (*ServiceFeed, error) {
	return c.feed(ctx, wire.OpRestartService, wire.ServiceCall{Name: name, Follow: follow})
}

// StopService ends a service, with SIGKILL after grace. The feed ends when it has.
func (c *Client) StopService(ctx context.Context, name string, grace time.Duration) (*ServiceFeed, error) {
	return c.feed(ctx, wire.OpStopService, wire.ServiceCall{Name: name, Grace: grace})
}

// ServiceLogs gives a log's last lines, or all if lines is nil, and then what
// happens during follow.
func (c *Client) ServiceLogs(ctx context.Context, name string, lines *int, follow time.Duration) (*ServiceFeed, error) {
	return c.feed(ctx, wire.OpServiceLogs, wire.ServiceCall{Name: name, Lines: lines, Follow: follow})
}

// ServiceFeed is what happens to a service. Closing it undoes nothing.
type ServiceFeed struct{ call *call }

func (c *Client) feed(ctx context.Context, op wire.Op, args wire.ServiceCall) (*ServiceFeed, error) {
	call, err := c.openAnswered(ctx, op, args, &struct{}{})
	if err != nil {
		return nil, err
	}
	return &ServiceFeed{call}, nil
}

// Next returns some events, and io.EOF after the last. Any error is final.
func (f *ServiceFeed) Next(ctx context.Context) ([]wire.ServiceEvent, error) {
	m, err := await(ctx, f.call.next)
	if err != nil {
		return nil, err
	}
	if m.Kind == wire.KindEnd {
		return nil, io.EOF
	}
	var events []wire.ServiceEvent
	if err := decode(m, wire.KindItem, &events); err != nil {
		return nil, err
	}
	if len(events) == 0 {
		return nil, malformed("no events")
	}
	for _, e := range events {
		if !e.Type.Known() {
			return nil, malformed("an event of an unknown type")
		}
	}
	return events, nil
}

// Close ends the call.
func (f *ServiceFeed) Close() { f.call.close() }
