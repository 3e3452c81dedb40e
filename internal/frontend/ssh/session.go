package ssh

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"strings"
	"sync"

	gossh "golang.org/x/crypto/ssh"
)

const (
	// maxEnvBytes bounds the variables that a client sets for one session.
	maxEnvBytes = 128 << 10
	// maxTerm bounds the name of a terminal's type, and maxSignal that of a signal.
	maxTerm, maxSignal = 256, 32
	queuedSignals      = 16
	// failedStatus is also what ssh exits with after a failure of its own.
	failedStatus = 255
)

// session is a channel that runs one program.
type session struct {
	*connection
	channel gossh.Channel
	stderr  io.Writer

	// These no longer change once the program has started.
	env        []string
	envBytes   int
	terminal   *Terminal
	modes      map[uint8]uint32
	wantsAgent bool

	resizes chan Size
	signals chan string
	// stdoutRead ends when the client says that nobody reads stdout any more.
	stdoutRead  context.Context
	closeStdout context.CancelFunc
}

// job is what a session runs: a shell line, the shell itself, or SFTP.
type job struct {
	line        string
	shell, sftp bool
}

// serveSession answers requests until the client has closed the channel. It waits for
// nothing else meanwhile, since requests that pile up stall the whole connection.
func (c *connection) serveSession(request gossh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	s := &session{
		connection: c, channel: channel, stderr: &lockedWriter{w: channel.Stderr()},
		resizes: make(chan Size, 1), signals: make(chan string, queuedSignals),
	}
	s.stdoutRead, s.closeStdout = context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(errClientGone)
	run := s.runInMachine
	if c.machine.ID == "" {
		run = s.runCommand
	}
	started := false
	for r := range requests {
		j, isJob := parseJob(r)
		if started || !isJob {
			_ = r.Reply(s.steer(r) || !started && s.prepare(r), nil) // the client may be gone
			continue
		}
		// A refusal cannot say why, so what fails from here on is told on stderr.
		_ = r.Reply(true, nil)
		started = true
		running.Go(func() {
			if err := ctx.Err(); err != nil { // a client that is cut off still has its channels for a moment
				s.fail(s.explain(ctx, err).message)
				return
			}
			run(ctx, j)
		})
	}
}

func parseJob(r *gossh.Request) (_ job, ok bool) {
	var p struct{ Text string }
	switch r.Type {
	case "shell":
		return job{shell: true}, true
	case "exec":
		err := gossh.Unmarshal(r.Payload, &p)
		return job{line: p.Text}, err == nil
	case "subsystem":
		err := gossh.Unmarshal(r.Payload, &p)
		return job{sftp: true}, err == nil && p.Text == "sftp"
	}
	return job{}, false
}

// prepare serves a request that must come before the program.
func (s *session) prepare(r *gossh.Request) bool {
	switch r.Type {
	case "env":
		var p struct{ Name, Value string }
		if gossh.Unmarshal(r.Payload, &p) != nil || p.Name == "" || strings.ContainsAny(p.Name, "=\x00") ||
			strings.ContainsRune(p.Value, 0) || s.envBytes+len(r.Payload) > maxEnvBytes {
			return false
		}
		s.env, s.envBytes = append(s.env, p.Name+"="+p.Value), s.envBytes+len(r.Payload)
		return true
	case "pty-req":
		var p struct {
			Term                      string
			Cols, Rows, Width, Height uint32
			Modes                     []byte
		}
		if gossh.Unmarshal(r.Payload, &p) != nil || s.terminal != nil || len(p.Term) > maxTerm || strings.ContainsRune(p.Term, 0) {
			return false
		}
		s.terminal, s.modes = &Terminal{Term: p.Term, Size: sizeOf(p.Rows, p.Cols), Resizes: s.resizes}, parseModes(p.Modes)
		return true
	case "auth-agent-req@openssh.com":
		s.wantsAgent = s.machine.ID != ""
		return s.wantsAgent
	}
	return false
}

// steer serves a request that is for the program.
func (s *session) steer(r *gossh.Request) bool {
	switch r.Type {
	case "window-change":
		var p struct{ Cols, Rows, Width, Height uint32 }
		if gossh.Unmarshal(r.Payload, &p) != nil || s.terminal == nil {
			return false
		}
		select {
		case <-s.resizes: // which this one outdates
		default:
		}
		return offer(s.resizes, sizeOf(p.Rows, p.Cols))
	case "signal":
		var p struct{ Name string }
		return gossh.Unmarshal(r.Payload, &p) == nil && len(p.Name) <= maxSignal && offer(s.signals, p.Name)
	case "eow@openssh.com":
		s.closeStdout()
		return true
	}
	return false
}

func offer[T any](queue chan<- T, value T) bool {
	select {
	case queue <- value:
		return true
	default:
		return false
	}
}

func sizeOf(rows, cols uint32) Size {
	return Size{Rows: uint16(min(rows, math.MaxUint16)), Cols: uint16(min(cols, math.MaxUint16))}
}

// parseModes reads the pairs of an opcode and a value in RFC 4254, section 8.
func parseModes(encoded []byte) map[uint8]uint32 {
	const pair, lastOpcode = 5, 159
	modes := map[uint8]uint32{}
	for ; len(encoded) >= pair && encoded[0] != 0 && encoded[0] <= lastOpcode; encoded = encoded[pair:] {
		modes[encoded[0]] = binary.BigEndian.Uint32(encoded[1:])
	}
	return modes
}

// tell gives the client a line of roost's own.
func (s *session) tell(message string) {
	end := "\n"
	if s.terminal != nil {
		end = "\r\n"
	}
	_, _ = io.WriteString(s.stderr, ownLine(message)+end) // the client may be gone
}

func (s *session) fail(message string) {
	s.tell(message)
	s.exit(failedStatus)
}

func (s *session) exit(status int) {
	s.finish("exit-status", struct{ Status uint32 }{uint32(status)})
}

// finish ends the session. A failure means that the client is gone.
func (s *session) finish(request string, payload any) {
	_, _ = s.channel.SendRequest(request, false, gossh.Marshal(payload))
	_ = s.channel.CloseWrite()
	_ = s.channel.Close()
}

// lockedWriter is for a channel's stream, whose writes share one buffer.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
