package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// recordResumeAfter lets the request that resumed a machine finish before the record is written.
const recordResumeAfter = 20 * time.Millisecond

// Wake brings a machine to Running from any state. It resumes a paused sandbox too, which
// its timeout then pauses again. A paused VM's clock is set after the answer, but in the same
// turn, so nobody gets in before.
func (mg *Manager) Wake(ctx context.Context, ref Ref) (Info, error) {
	if info, err := mg.Get(ctx, ref); err != nil || info.State != Paused || !mg.cfg.Boundaries[info.Isolation].Virtual {
		return mg.operate(ctx, ref, (*machine).wakeOnRequest)
	}
	type answer struct {
		info Info
		err  error
	}
	answers := make(chan answer, 2)
	go func() { // Close waits for its turn to end
		info, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
			if m.row.Held {
				return m.wakeOnRequest(ctx)
			}
			return m.wakeAndTell(ctx, func() { answers <- answer{info: m.info()} })
		})
		answers <- answer{info, err}
	}()
	first := <-answers
	return first.info, first.err
}

func (m *machine) wake(ctx context.Context) error { return m.wakeAndTell(ctx, func() {}) }

// wakeAndTell calls resumed when a paused machine runs again and lacks at most the time.
func (m *machine) wakeAndTell(ctx context.Context, resumed func()) error {
	release, err := m.admitRun()
	if err != nil {
		return err
	}
	defer release()
	defer m.touch()
	m.standing.owed.Store(false)
	if !m.state().live() {
		return m.start(ctx)
	}
	if m.run.starved.Load() {
		return errStarved(m.ref)
	}
	if m.state() == Paused {
		if err = m.resume(ctx); err == nil && m.run.ready {
			resumed()
			err = m.catchUp(ctx)
		}
	}
	if err == nil && !m.run.ready {
		err = m.prepare(ctx, launched{row: m.row, run: m.run, link: m.link}, runtimeTimeout)
		if err == nil {
			m.showCheckpoints(ctx)
		}
	}
	if err == nil {
		return nil
	}
	if m.run.ended() {
		m.crashed(ctx)
		return m.start(ctx)
	}
	m.log.Error("cannot wake", "error", err)
	return fault.New(fault.Unavailable, "%q does not answer; try again, or keep its disk and lose its processes with: roost restart %[1]s", m.ref.Name)
}

// resume leaves catchUp to its caller.
func (m *machine) resume(ctx context.Context) error {
	if err := m.resumeRun(ctx); err != nil {
		return err
	}
	m.noteResumed(ctx)
	return nil
}

// catchUp sets a clock that stood still in a pause.
func (m *machine) catchUp(ctx context.Context) error {
	if !m.run.boundary.Virtual || !m.run.ready {
		return nil
	}
	err := m.run.ask(ctx, runtimeTimeout, m.link.agent.SetClock)
	m.run.ready = err == nil // or the next request tries again
	return err
}

// resumedMark exists while the run goes on and the database may still call it paused. It
// needs no sync, since a power cut ends the run.
func (r *run) resumedMark() string { return filepath.Join(r.dir(), "resumed") }

func (r *run) unmarkResumed() error {
	if err := unix.Unlink(r.resumedMark()); !errors.Is(err, fs.ErrNotExist) {
		return os.NewSyscallError("remove the mark of a resume", err)
	}
	return nil
}

// noteResumed does not wait for a single host's database, whose one writer may be waiting for
// the disk. It does in a cluster, whose other nodes go by the record, and for a sandbox, whose
// hold and deadline change with this commit.
func (m *machine) noteResumed(ctx context.Context) {
	r, row := m.run, moved(m.row, Running)
	defer r.meterAs(true)
	if m.mg.cfg.Store.Shared() || row.Sandbox != "" || unix.Mknod(r.resumedMark(), unix.S_IFREG|0o600, 0) != nil {
		m.follow(ctx, row)
		return
	}
	row.UpdatedAt = row.LastRunningAt
	m.publish(row)
	time.AfterFunc(recordResumeAfter, func() {
		m.inBackground("record the resume", func(ctx context.Context) error { return m.recordResume(ctx, r) })
	})
}

func (m *machine) recordResume(ctx context.Context, r *run) error {
	if marked := unix.Access(r.resumedMark(), unix.F_OK) == nil; !marked || m.run != r {
		return nil // a later change has been recorded
	}
	if err := m.mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error { return q.SaveMachine(ctx, m.row) }); err != nil {
		return err
	}
	return r.unmarkResumed()
}

// recoverResume records a resume that the last server had only marked.
func (m *machine) recoverResume(ctx context.Context, r *run) {
	mark, err := os.Stat(r.resumedMark())
	if err != nil || m.state() != Paused {
		return
	}
	row := moved(m.row, Running)
	row.LastRunningAt = mark.ModTime().UnixMilli()
	m.follow(ctx, row)
}

// notePaused records that the runtime has been paused.
func (m *machine) notePaused(ctx context.Context) {
	m.tidy(m.run.unmarkResumed())
	m.follow(ctx, moved(m.row, Paused))
	m.run.meterAs(false)
}
