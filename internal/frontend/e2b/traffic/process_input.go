package traffic

import (
	"context"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/e2b/envd/processpb"
	"github.com/roostvm/roost/internal/wire"
)

// maxInputMessage has room for the longest input in base64.
const maxInputMessage = wire.MaxProcessInput/3*4 + 4096

// SendInput may overlap with others. The agent keeps each in one piece.
func (processes) SendInput(ctx context.Context, req *processpb.SendInputRequest) (*processpb.SendInputResponse, error) {
	which, err := selectorOf(visitOf(ctx), req.GetProcess())
	if err != nil {
		return nil, err
	}
	return &processpb.SendInputResponse{}, sendInput(ctx, which, req.GetInput())
}

func (processes) StreamInput(ctx context.Context, stream *connect.ClientStream[processpb.StreamInputRequest]) (*processpb.StreamInputResponse, error) {
	v := visitOf(ctx)
	var which wire.ProcessSelector
	started, err := false, v.stream()
	for err == nil && stream.Receive() {
		switch m := stream.Msg(); {
		case m.GetStart() != nil:
			which, err = selectorOf(v, m.GetStart().GetProcess())
			started = true
		case m.GetData() == nil: // a keepalive
		case !started:
			err = fault.New(fault.Invalid, "the stream has data before it names a process; begin with start")
		default:
			err = sendInput(ctx, which, m.GetData().GetInput())
		}
	}
	if err == nil {
		err = stream.Err()
	}
	return &processpb.StreamInputResponse{}, err
}

func sendInput(ctx context.Context, which wire.ProcessSelector, input *processpb.Input) error {
	to, data := wire.ProcessInput{ProcessSelector: which}, input.GetStdin()
	switch input.GetTo().(type) {
	case nil:
		return fault.New(fault.Invalid, "there is no input; give stdin or pty")
	case *processpb.Input_Pty:
		to.TTY, data = true, input.GetPty()
	}
	if len(data) > wire.MaxProcessInput {
		return errTooLong(wire.MaxProcessInput)
	}
	return visitOf(ctx).guest().WriteToProcess(ctx, to, data)
}

func (processes) CloseStdin(ctx context.Context, req *processpb.CloseStdinRequest) (*processpb.CloseStdinResponse, error) {
	v := visitOf(ctx)
	which, err := selectorOf(v, req.GetProcess())
	if err != nil {
		return nil, err
	}
	return &processpb.CloseStdinResponse{}, v.guest().CloseProcessInput(ctx, which)
}
