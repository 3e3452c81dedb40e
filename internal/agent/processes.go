package agent

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// processesPart serves the commands that are named by pid or by tag.
func (s *Server) processesPart() part {
	return part{handlers: map[wire.Op]handler{
		wire.OpStartProcess: func(c *call, req wire.Request) error {
			return withArgs(func(c *call, tag string) error {
				return c.attached(s.sessions.StartProcess(req.Command, tag))
			})(c, req)
		},
		wire.OpJoinProcess: withArgs(func(c *call, which wire.ProcessSelector) error {
			return c.attached(s.sessions.JoinProcess(which))
		}),
		wire.OpProcesses: func(c *call, _ wire.Request) error {
			c.watchForHangUp()
			for _, process := range s.sessions.ListProcesses() {
				if err := c.queueJSON(wire.KindItem, process); err != nil {
					return err
				}
			}
			return c.end(nil)
		},
		wire.OpProcessInput: withArgs(func(c *call, to wire.ProcessInput) error {
			data, err := io.ReadAll(io.LimitReader(c.upload(), wire.MaxProcessInput+1))
			if err != nil {
				return err
			} else if len(data) > wire.MaxProcessInput {
				return errno.New(unix.E2BIG, "the input is longer than %d MiB; send it in pieces", wire.MaxProcessInput>>20)
			}
			return c.done(s.sessions.WriteToProcess(c.whileWanted(), to, data))
		}),
		wire.OpCloseProcessInput: withArgs(func(c *call, which wire.ProcessSelector) error {
			return c.done(s.sessions.CloseProcessInput(which))
		}),
		wire.OpSignalProcess: withArgs(func(c *call, signal wire.ProcessSignal) error {
			return c.done(s.sessions.SignalProcess(c.whileWanted(), signal))
		}),
		wire.OpResizeProcess: withArgs(func(c *call, size wire.ProcessSize) error {
			return c.done(s.sessions.ResizeProcess(size))
		}),
	}}
}
