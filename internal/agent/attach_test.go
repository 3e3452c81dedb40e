package agent_test

import (
	"errors"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

func TestClientResumesOnANewLink(t *testing.T) {
	m := newMachine(t)
	cat := wire.Command{Path: "cat", Stdin: true, MaxRunAfterDisconnect: time.Millisecond}
	first := m.start(cat, "me")
	check(t, second(first.Write([]byte("one two "))))
	m.readUntil(first, "two ")
	m.disconnect()
	if _, err := m.collect(first); !errors.Is(err, guest.ErrLost) {
		t.Errorf("the old session ended with %v", err)
	}

	m.connect()
	again, err := m.Start(m.ctx, cat, wire.Attach{Client: "me", Offset: new(int64(4))})
	check(t, err)
	want(t, again.Info().ID, first.Info().ID)
	want(t, again.Info().InputOffset, 8)
	check(t, second(again.Write([]byte("three"))), again.CloseStdin())
	want(t, m.wait(again), result{stdout: "two three"})
}

func TestAttachingAgainReplaces(t *testing.T) {
	m := newMachine(t)
	first := m.start(sh("sleep 300"), "me")
	m.start(sh("sleep 300"), "me")
	wantCode(t, second(m.collect(first)), wire.CodeReplaced)
	want(t, m.info(first.Info().ID).Attached, 1)
	wantCode(t, second(m.Attach(m.ctx, first.Info().ID, wire.Attach{Offset: new(int64(1))})), "EINVAL")
}

func TestSlowClientHoldsTheCommandUntilItLeaves(t *testing.T) {
	const total = 8 << 20
	m := newMachine(t)
	s := m.start(sh("head -c 8M /dev/zero"), "")
	id := s.Info().ID
	m.eventually("a window is written", func() bool { return m.info(id).OutputBytes >= wire.OutputWindow })
	m.run(sh("sleep 0.2"))
	if n := m.info(id).OutputBytes; n > wire.OutputWindow+wire.MaxChunk {
		t.Errorf("%d bytes were read with none acknowledged", n)
	}

	check(t, s.Close())
	m.eventually("the command has ended", func() bool { return m.info(id).Exited })
	late, err := m.Attach(m.ctx, id, wire.Attach{})
	check(t, err)
	kept := len(m.wait(late).stdout)
	want(t, late.Info().Dropped, int64(total-kept))
	want(t, kept>>20, 4)
}

func TestDisconnectLimit(t *testing.T) {
	m := newMachineWithGrace(t, 10*time.Millisecond)
	cmd := sh("sleep 300")
	cmd.MaxRunAfterDisconnect = 10 * time.Millisecond
	for _, leave := range []func(*guest.Session) error{(*guest.Session).Close, (*guest.Session).Abandon} {
		s := m.start(cmd, "")
		check(t, leave(s))
		m.eventually("the command is killed", func() bool { return m.info(s.Info().ID).ExitCode == 137 })
	}
}

func TestCopyForgetsItsClients(t *testing.T) {
	m := newMachine(t)
	cmd := sh("head -c 3M /dev/zero; sleep 0.2")
	cmd.MaxRunAfterDisconnect = time.Millisecond
	id := m.start(cmd, "me").Info().ID
	m.disconnect()
	m.connect()
	check(t, second(m.Prepare(m.ctx, wire.Prepare{BootID: "copy"})))
	m.eventually("the command has ended", func() bool { return m.info(id).Exited })
	want(t, m.info(id).ExitCode, 0)
	want(t, m.wait(m.start(sh("echo new"), "me")).stdout, "new\n")
}
