package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/e2b/envd/processpb"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/wire"
)

// processes is the service process.Process. It keeps no state: the agent does, so a
// process is found again after a pause, in a fork, and by the next server.
type processes struct{ rt *Router }

func (rt *Router) processRoutes() []route {
	_, h := processpb.NewProcessHandler(processes{rt}, rt.rpcOptions()...)
	_, roomy := processpb.NewProcessHandler(processes{rt}, append(rt.rpcOptions(), connect.WithReadMaxBytes(maxInputMessage))...)
	return []route{
		rpc(h, processpb.ProcessStartProcedure, "command.run"),
		rpc(h, processpb.ProcessConnectProcedure, opAttach),
		inTurn(rpc(h, processpb.ProcessListProcedure, "session.list"), asList),
		rpc(h, processpb.ProcessSendSignalProcedure, "session.kill"),
		// An entry for each keystroke would drown the audit log.
		inTurn(rpcWithin(roomy, processpb.ProcessSendInputProcedure, "", maxInputMessage), ifBulky),
		rpcWithin(h, processpb.ProcessStreamInputProcedure, "", math.MaxInt64),
		rpc(h, processpb.ProcessCloseStdinProcedure, ""),
		rpc(h, processpb.ProcessUpdateProcedure, ""),
	}
}

// Start hands the call's deadline to the agent, so that it holds after a disconnect.
func (p processes) Start(ctx context.Context, req *processpb.StartRequest, stream *connect.ServerStream[processpb.StartResponse]) error {
	v := visitOf(ctx)
	cmd, err := commandOf(req)
	if err != nil {
		return err
	}
	cmd.User = v.user
	p.describe(v, cmd)
	if err := v.stream(); err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok {
		cmd.Timeout = max(time.Until(deadline), time.Millisecond)
	}
	session, err := v.guest().StartProcess(ctx, cmd, req.GetTag())
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Path != "" {
		return fault.New(fault.Invalid, "%s; give another cwd", e.Message) // not_found would be about the process
	} else if err != nil {
		return err
	}
	return follow(ctx, session, func(e *processpb.Event) error { return stream.Send(&processpb.StartResponse{Event: e}) })
}

// Connect leaves the process alone at its own deadline.
func (processes) Connect(ctx context.Context, req *processpb.ConnectRequest, stream *connect.ServerStream[processpb.ConnectResponse]) error {
	v := visitOf(ctx)
	which, err := selectorOf(v, req.GetProcess())
	if err == nil {
		err = v.stream()
	}
	if err != nil {
		return err
	}
	session, err := v.guest().JoinProcess(ctx, which)
	if err != nil {
		return err
	}
	return follow(ctx, session, func(e *processpb.Event) error { return stream.Send(&processpb.ConnectResponse{Event: e}) })
}

func follow(ctx context.Context, session *guest.Session, send func(*processpb.Event) error) error {
	v := visitOf(ctx)
	v.Note("pid", strconv.Itoa(session.Info().PID))
	exit, err := follower{agent: v.guest(), send: send, keepalive: v.keepalive, patience: readerPatience}.follow(ctx, session)
	if err == nil {
		v.Note("exit_code", strconv.Itoa(exit.ExitCode))
	}
	return unlessLeft(ctx, err)
}

func (processes) List(ctx context.Context, _ *processpb.ListRequest) (*processpb.ListResponse, error) {
	running, err := visitOf(ctx).guest().Processes(ctx)
	if err != nil {
		return nil, err
	}
	res := &processpb.ListResponse{}
	for _, p := range running {
		config := &processpb.Config{Envs: variablesOf(p.Env), Cwd: optional(p.Dir)}
		if len(p.Args) > 0 {
			config.Cmd, config.Args = p.Args[0], p.Args[1:]
		}
		res.Processes = append(res.Processes, &processpb.ListResponse_Entry{Config: config, Pid: uint32(p.PID), Tag: optional(p.Tag)})
	}
	return res, nil
}

func (processes) SendSignal(ctx context.Context, req *processpb.SendSignalRequest) (*processpb.SendSignalResponse, error) {
	v := visitOf(ctx)
	which, err := selectorOf(v, req.GetProcess())
	if err != nil {
		return nil, err
	}
	if s := req.GetSignal(); s != processpb.Signal_SIGNAL_SIGKILL && s != processpb.Signal_SIGNAL_SIGTERM {
		return nil, fault.New(fault.Invalid, "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM; for another, run kill")
	}
	signal := strings.TrimPrefix(req.GetSignal().String(), "SIGNAL_")
	v.Note("signal", signal)
	return &processpb.SendSignalResponse{}, v.guest().SignalProcess(ctx, which, signal)
}

func (processes) Update(ctx context.Context, req *processpb.UpdateRequest) (*processpb.UpdateResponse, error) {
	v := visitOf(ctx)
	which, err := selectorOf(v, req.GetProcess())
	if err != nil || req.GetPty() == nil {
		return &processpb.UpdateResponse{}, err
	}
	size, err := sizeOf(req.GetPty())
	if err != nil {
		return nil, err
	} else if size.Rows == 0 || size.Cols == 0 {
		return nil, errSize
	}
	return &processpb.UpdateResponse{}, v.guest().ResizeProcess(ctx, which, size)
}

// describe puts a command in the audit log. The SDKs wrap each in a shell, whose name
// would say nothing.
func (p processes) describe(v *visit, cmd wire.Command) {
	line := cmd.Args[0]
	if i := slices.Index(cmd.Args, "-c"); strings.HasSuffix(line, "sh") && i > 0 && i+1 < len(cmd.Args) {
		line = cmd.Args[i+1]
	}
	v.About(journal.ProgramOf(line))
	if p.rt.Arguments {
		text, _ := json.Marshal(cmd.Args[1:]) // of strings
		v.Note("arguments", string(text))
	}
	if cmd.TTY {
		v.Note("tty", "true")
	}
}

func commandOf(req *processpb.StartRequest) (wire.Command, error) {
	config := req.GetProcess()
	if config.GetCmd() == "" {
		return wire.Command{}, fault.New(fault.Invalid, "process.cmd is empty; name the program to run")
	}
	size, err := sizeOf(req.GetPty())
	cmd := wire.Command{
		Args: append([]string{config.GetCmd()}, config.GetArgs()...), Dir: config.GetCwd(),
		TTY: req.GetPty() != nil, Rows: size.Rows, Cols: size.Cols, Stdin: req.Stdin == nil || req.GetStdin(),
	}
	for _, name := range slices.Sorted(maps.Keys(config.GetEnvs())) {
		if name == "" || strings.Contains(name, "=") {
			return wire.Command{}, fault.New(fault.Invalid, "a name in envs is empty or holds =; give each variable as a name and a value")
		}
		cmd.Env = append(cmd.Env, name+"="+config.GetEnvs()[name])
	}
	return cmd, err
}

var errSize = fault.New(fault.Invalid, "a terminal has from 1 to %d rows and columns", math.MaxUint16)

func sizeOf(terminal *processpb.Terminal) (wire.Size, error) {
	rows, cols := terminal.GetSize().GetRows(), terminal.GetSize().GetCols()
	if max(rows, cols) > math.MaxUint16 {
		return wire.Size{}, errSize
	}
	return wire.Size{Rows: uint16(rows), Cols: uint16(cols)}, nil
}

// selectorOf also names the process in the audit log.
func selectorOf(v *visit, s *processpb.Selector) (wire.ProcessSelector, error) {
	if tag := s.GetTag(); tag != "" {
		v.Note("tag", tag)
	} else if _, ok := s.GetBy().(*processpb.Selector_Pid); ok {
		v.Note("pid", strconv.Itoa(int(s.GetPid())))
	} else {
		return wire.ProcessSelector{}, fault.New(fault.Invalid, "no process is named; give its pid or its tag")
	}
	return wire.ProcessSelector{PID: int(s.GetPid()), Tag: s.GetTag()}, nil
}

func variablesOf(pairs []string) map[string]string {
	variables := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return variables
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
