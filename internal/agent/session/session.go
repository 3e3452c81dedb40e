package session

import (
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

// session is one command, from its start until it is forgotten.
type session struct {
	table   *Table
	tty     bool
	process *proc.Process // nil if the program could not be executed
	stdio   *stdio
	log     *commandLog
	listing *wire.Process // nil unless it can be found by its pid
	done    chan struct{} // closed once the exit is known and all output recorded
	midLine bool          // the input so far ends in an unfinished line; only feed uses it

	mu sync.Mutex // taken after the table's
	// news wakes attachments, and room wakes pumps.
	news, room sync.Cond
	info       wire.SessionInfo
	output     output
	places     []*place
	inputs     []input
	feeding    bool
	// delivered is the most output that any client has acknowledged.
	delivered int64
	// ended is set when the process is gone, and info.Exited after its output.
	ended    bool
	timedOut bool
	endedBy  int            // a signal, or 0
	killing  sync.WaitGroup // added to only before ended

	disconnectLimit time.Duration
	disconnected    *countdown
	// login is set until a login has been hung up on, or disowned.
	login *wire.Login
}

func newSession(t *Table, l launch) *session {
	now := time.Now()
	s := &session{
		table: t, tty: l.TTY, done: make(chan struct{}), disconnectLimit: l.MaxRunAfterDisconnect, login: l.Login,
		info: wire.SessionInfo{
			Command: abbreviate(l.Args), Dir: l.Dir, TTY: l.TTY, Rows: l.Rows, Cols: l.Cols,
			Created: now, LastActivity: now, Logged: l.Log, NoInput: !l.Stdin && !l.TTY,
		},
	}
	s.news.L, s.room.L = &s.mu, &s.mu
	return s
}

// spawn starts the process. One that cannot be executed leaves an ended session.
func (s *session) spawn(l launch) (err error) {
	if s.stdio, err = openStdio(l); err != nil {
		return err
	}
	if l.Login != nil && l.TTY {
		l.Env = mergeEnv(l.Env, []string{"SSH_TTY=" + s.stdio.terminal})
	}
	if s.process, err = l.start(s.table.config.Spawner, s.stdio); err == nil {
		s.info.PID = s.process.PID
		// A terminal stays open, or a command that closed its streams would be
		// hung up on.
		if !s.tty {
			s.stdio.closeChild()
		}
		return nil
	}
	s.stdio.close()
	text, code, err := l.explain(err)
	if err == nil {
		s.ended = true
		s.finish(code, text)
	}
	return err
}

// run sees the process to its end.
func (s *session) run(timeout time.Duration) {
	streams := map[wire.Kind]*os.File{wire.KindStdout: s.stdio.out}
	if !s.tty {
		streams[wire.KindStderr] = s.stdio.errs
	}
	var pumps sync.WaitGroup
	for kind, f := range streams {
		pumps.Go(func() { s.pump(f, kind) })
	}
	if timeout > 0 {
		defer startCountdown(timeout, nil, s.timeOut).stop()
	}

	result := s.process.Wait()
	s.end(result.Signal)
	for _, f := range streams {
		_ = f.SetReadDeadline(time.Unix(1, 0)) // it is pollable, and fails only after a hang-up
	}
	pumps.Wait()
	s.killing.Wait()
	note := ""
	if result.Exceeded != "" {
		note = "roost: the machine ran out of " + string(result.Exceeded) + ", and a process of this command was killed"
	}
	s.finish(result.Code, note)

	s.stdio.closeChild()
	if !s.tty && s.stdio.in != nil {
		s.stdio.in.Close()
	}
	for _, f := range streams {
		go discard(f)
	}
	s.process.Release()
}

func (s *session) end(signal int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.endedBy, s.inputs = true, signal, nil
	s.disconnected.stop()
	s.room.Broadcast()
}

// finish publishes the exit, after a line of explanation if there is one.
func (s *session) finish(code int, note string) {
	if note != "" && s.tty {
		s.record(wire.KindStdout, []byte(note+"\r\n"))
	} else if note != "" {
		s.record(wire.KindStderr, []byte(note+"\n"))
	}
	s.log.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.info.Exited, s.info.ExitCode = true, code
	s.news.Broadcast()
	close(s.done)
}

func (s *session) describe() wire.SessionInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.describeLocked()
}

func (s *session) describeLocked() wire.SessionInfo {
	info := s.info
	info.OutputBytes = s.output.end
	for _, p := range s.places {
		if p.holder != nil {
			info.Attached++
		}
	}
	return info
}

func (s *session) errExited() error {
	return &wire.Error{Code: wire.CodeExited, Message: "session " + s.info.ID + " has already ended"}
}

func (s *session) signal(signal syscall.Signal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return s.errExited()
	}
	return s.process.Signal(signal)
}

func (s *session) resizeLocked(size wire.Size) error {
	if err := s.stdio.resize(size); err != nil {
		return err
	}
	s.info.Rows, s.info.Cols = size.Rows, size.Cols
	s.process.Resized()
	return nil
}

func (s *session) timeOut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timedOut = !s.ended; s.timedOut && s.listing != nil {
		s.killGroupLocked()
	} else {
		s.killLocked()
	}
}

// killLocked holds back the exit until the last descendant is gone.
func (s *session) killLocked() {
	if !s.ended {
		s.killing.Go(s.process.Kill)
	}
}

func (s *session) terminate(signal syscall.Signal, grace time.Duration) (wire.KillResult, error) {
	s.mu.Lock()
	ended := s.ended
	s.mu.Unlock()
	if ended {
		return wire.KillResult{}, s.errExited()
	}
	forced := s.process.Terminate(signal, grace)
	<-s.done
	return wire.KillResult{PID: s.process.PID, ExitCode: s.describe().ExitCode, Forced: forced}, nil
}
