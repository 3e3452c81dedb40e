package machine

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	// backupDelay lets a burst of changes end, and a new machine's first command come first.
	backupDelay = 500 * time.Millisecond
	// A failed backup is tried again after a time that doubles between these.
	firstBackupRetry, longestBackupRetry = time.Second, time.Minute
	// quickBackups run at once. One that takes longer than quickBackup moves to the
	// longBackups, so that large ones do not keep small ones waiting.
	quickBackups, longBackups = 3, 16
	quickBackup               = 5 * time.Second
)

// backupJob keeps the backups of one machine, volume or image going.
type backupJob struct {
	mg *Manager
	// life ends with what is backed up, or with the manager.
	life context.Context
	end  context.CancelFunc
	// work does whatever is due, and report tells of the first of a row of failures.
	work   func(context.Context) error
	report func(cause error, failure string)

	// working holds a value during an attempt. It comes before a machine's turn, and a
	// machine's comes before its volumes'.
	working chan struct{}

	mu              sync.Mutex
	wanted, looping bool
	// failure is why the latest attempt failed, in words for users.
	failure     string
	publishedAt time.Time
}

func (mg *Manager) newBackupJob(work func(context.Context) error, report func(error, string)) *backupJob {
	j := &backupJob{mg: mg, work: work, report: report, working: make(chan struct{}, 1)}
	j.life, j.end = context.WithCancel(mg.closing)
	return j
}

// nudge has the job look at what is due. It returns at once, and takes the manager's mu.
func (j *backupJob) nudge() {
	if j == nil || !j.mg.backsUp() {
		return
	}
	j.mu.Lock()
	start := !j.looping
	j.wanted, j.looping = true, true
	j.mu.Unlock()
	if start {
		j.mg.spawn(j.loop)
	}
}

func (j *backupJob) loop() {
	for delay := backupDelay; waitUntil(j.life, time.Now().Add(delay+rand.N(delay/4))); {
		if j.attempt() != nil {
			delay = min(max(2*delay, firstBackupRetry), longestBackupRetry)
			continue
		}
		j.mu.Lock()
		again := j.wanted
		j.looping = again
		j.mu.Unlock()
		if delay = backupDelay; !again {
			return
		}
	}
}

// attempt waits for its place without the job, which a request may need meanwhile.
func (j *backupJob) attempt() error {
	leave, err := j.mg.backups.enter(j.life)
	if err != nil {
		return err
	}
	defer leave()
	return j.exclusively(j.life, func(ctx context.Context) error {
		j.mu.Lock()
		j.wanted = false
		j.mu.Unlock()
		return j.note(j.work(ctx))
	})
}

// exclusively runs f between the job's other attempts, for no longer than the job lives.
func (j *backupJob) exclusively(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.life, cancel)()
	select {
	case j.working <- struct{}{}:
		defer func() { <-j.working }()
		return f(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// note keeps the outcome of an attempt, and returns it as an error for users.
func (j *backupJob) note(cause error) error {
	if j.life.Err() != nil || errors.Is(cause, context.Canceled) {
		return cause
	}
	err, failure := cause, ""
	if cause != nil {
		if fault.KindOf(cause) == fault.Internal {
			err = fault.New(fault.Internal, "the backup failed on the host; the server's log has the cause")
		} else {
			err, _ = errors.AsType[*fault.Error](cause)
		}
		failure = err.Error()
	}
	j.mu.Lock()
	first := j.failure == "" && failure != ""
	j.failure = failure
	j.mu.Unlock()
	if first {
		j.report(cause, failure)
	}
	return err
}

// now makes an attempt for a caller who waits. After a failure, the job goes on trying.
func (j *backupJob) now(ctx context.Context, work func(context.Context) error) error {
	err := j.exclusively(ctx, func(ctx context.Context) error { return j.note(work(ctx)) })
	if err != nil {
		j.nudge()
	}
	return err
}

// publish commits steps that name something new in the bucket.
func (j *backupJob) publish(ctx context.Context, steps ...func(context.Context, *store.Queries) error) error {
	ctx = context.WithoutCancel(ctx)
	err := j.mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		for _, step := range steps {
			if err := step(ctx, q); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	j.mu.Lock()
	j.publishedAt = time.Now()
	j.mu.Unlock()
	if k := j.mg.backups.keeper.Load(); k != nil {
		(*k).Published()
	}
	return nil
}

func (j *backupJob) status() (failure string, publishedAt time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure, j.publishedAt
}

// enter waits for a place among the backups in the background.
func (b *backups) enter(ctx context.Context) (leave func(), _ error) {
	select {
	case b.quick <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done := make(chan struct{})
	go func() {
		select {
		case <-time.After(quickBackup):
		case <-done:
		}
		select {
		case b.long <- struct{}{}:
			<-b.quick
			<-done
			<-b.long
		case <-done:
			<-b.quick
		}
	}()
	return func() { close(done) }, nil
}

// detached starts f, which outlasts those who wait for it but not the manager.
func (mg *Manager) detached(f func() error) (wait func(context.Context) error) {
	var err error
	done := make(chan struct{})
	mg.spawn(func() {
		defer close(done)
		err = f()
	})
	return func(ctx context.Context) error {
		select {
		case <-done:
		case <-mg.closing.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
		if mg.closing.Err() != nil {
			return errClosing
		}
		return err
	}
}
