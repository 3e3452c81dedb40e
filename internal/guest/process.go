package guest

import (
	"bytes"
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// StartProcess is Start for a command that can be found again by its pid or its tag,
// which may be empty. See wire.OpStartProcess.
func (c *Client) StartProcess(ctx context.Context, cmd wire.Command, tag string) (*Session, error) {
	req, err := wire.NewRequest(wire.OpStartProcess, tag)
	if err != nil {
		return nil, err
	}
	req.Command = cmd
	return c.attach(ctx, req)
}

// JoinProcess attaches to a process that runs or has lately ended. If nobody is attached,
// the output begins where the last client left it, as far as that is still kept.
func (c *Client) JoinProcess(ctx context.Context, which wire.ProcessSelector) (*Session, error) {
	req, err := wire.NewRequest(wire.OpJoinProcess, which)
	if err != nil {
		return nil, err
	}
	return c.attach(ctx, req)
}

// Processes lists those that run, oldest first.
func (c *Client) Processes(ctx context.Context) ([]wire.Process, error) {
	return collect[wire.Process](ctx, c, wire.Request{Op: wire.OpProcesses})
}

// WriteToProcess waits until a process has data in its pipe or terminal, or has ended.
// Data that the agent has whole stays queued if ctx ends first.
func (c *Client) WriteToProcess(ctx context.Context, to wire.ProcessInput, data []byte) error {
	req, err := wire.NewRequest(wire.OpProcessInput, to)
	if err == nil {
		_, err = c.upload(ctx, req, bytes.NewReader(data))
	}
	return err
}

// CloseProcessInput ends a process's stdin. It may be repeated.
func (c *Client) CloseProcessInput(ctx context.Context, which wire.ProcessSelector) error {
	return c.tellWith(ctx, wire.OpCloseProcessInput, which)
}

// SignalProcess signals a process's group. See wire.OpSignalProcess.
func (c *Client) SignalProcess(ctx context.Context, which wire.ProcessSelector, signal string) error {
	return c.tellWith(ctx, wire.OpSignalProcess, wire.ProcessSignal{ProcessSelector: which, Signal: signal})
}

// ResizeProcess sets the size of a process's terminal.
func (c *Client) ResizeProcess(ctx context.Context, which wire.ProcessSelector, size wire.Size) error {
	return c.tellWith(ctx, wire.OpResizeProcess, wire.ProcessSize{ProcessSelector: which, Size: size})
}

// Confirm is Ack for a process. The agent hears of it at once unless more output waits, so
// that it knows where JoinProcess is to go on, even if the link is lost.
func (s *Session) Confirm(offset int64) {
	if s.Ack(offset) == nil && len(s.events) == 0 {
		s.flushAck()
	}
}

// Leave is Close, after telling the agent how much has been confirmed.
func (s *Session) Leave() {
	s.flushAck()
	s.Close()
}

func (s *Session) flushAck() {
	s.mu.Lock()
	offset := s.ack
	s.mu.Unlock()
	_ = s.queue(ackMessage(offset)) // Next reports a lost link
}
