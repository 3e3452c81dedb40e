package files

import (
	"errors"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// The memory that changes may take while they wait.
const (
	maxQueueBytes = 4 << 20
	// Each queue has ownQueueBytes to itself, so that those which nobody reads cannot end the
	// others. What they hold beyond that comes to sharedQueueBytes at most.
	ownQueueBytes, sharedQueueBytes = 256 << 10, 16 << 20
)

func sharedPart(bytes int64) int64 { return max(0, bytes-ownQueueBytes) }

// Queue holds the changes in a directory until they are taken.
type Queue struct {
	// Ready gets a value when there may be something to take.
	Ready chan struct{}

	agency  Agency
	dir     string
	details bool
	stopped chan struct{}

	mu      sync.Mutex
	watcher *Watcher // nil once it is closed
	limits  *Watches
	changes []wire.DirChange
	bytes   int64
	missed  error
}

// Queue starts to gather the changes in a directory. It must be closed.
func (a Agency) Queue(limits *Watches, dir string, w wire.UserWatch) (*Queue, error) {
	q := &Queue{Ready: make(chan struct{}, 1), agency: a, dir: dir, details: w.Details, stopped: make(chan struct{}), limits: limits}
	err := a.Actor.Do(func() (err error) {
		if err = requireDir(dir); err == nil {
			q.watcher, err = limits.Watch([]string{dir}, w.Recursive)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	q.watcher.inPlace = true
	go q.run(q.watcher)
	return q, nil
}

// run keeps the kernel's own queue short, since gVisor's has no bound. It reads only under
// the lock, so that Take finds every notice either there or here.
func (q *Queue) run(watcher *Watcher) {
	defer close(q.stopped)
	raw, err := watcher.kernel.file.SyscallConn()
	for failed := false; err == nil && !failed; {
		err = raw.Read(func(uintptr) bool {
			q.mu.Lock()
			defer q.mu.Unlock()
			found := q.gatherLocked()
			failed = q.missed != nil
			return found || failed
		})
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.watcher = nil
	watcher.Close()
}

// gatherLocked takes in one batch of notices, and reports whether there was one.
func (q *Queue) gatherLocked() bool {
	if q.watcher == nil || q.missed != nil {
		return false
	}
	notices := q.watcher.kernel.poll()
	if len(notices) == 0 {
		return false
	}
	var events []wire.FileEvent
	q.watcher.emit = func(e wire.FileEvent) { events = append(events, e) }
	q.missed = q.agency.Actor.Do(func() error {
		for _, n := range notices {
			q.watcher.handle(n)
		}
		return nil
	})
	for _, event := range events {
		if q.missed == nil {
			q.missed = q.addLocked(event)
		}
	}
	select {
	case q.Ready <- struct{}{}:
	default:
	}
	return true
}

func (q *Queue) addLocked(event wire.FileEvent) error {
	if event.Kind == wire.FileMissed {
		return errno.New(unix.ENOBUFS, "the watch has ended: %s", event.Message)
	}
	name, err := filepath.Rel(q.dir, event.Path)
	if err != nil {
		return err
	}
	change, size := wire.DirChange{Kind: event.Kind, Name: name}, int64(64+len(name))
	if q.details && event.Kind != wire.FileRemoved && event.Kind != wire.FileRenamed {
		if d, err := q.agency.Stat(event.Path); err == nil {
			change.Details, size = &d, size+int64(256+len(d.Path)+len(d.Target))
			for key, value := range d.Metadata {
				size += int64(64 + len(key) + len(value))
			}
		}
	}
	// A long write is one change, as in the kernel's queue.
	if n := len(q.changes); n > 0 && q.changes[n-1].Kind == change.Kind && q.changes[n-1].Name == name &&
		(q.changes[n-1].Details == nil) == (change.Details == nil) {
		q.changes[n-1] = change
		return nil
	}
	if q.bytes+size > maxQueueBytes || !q.limits.queued.TryAcquire(sharedPart(q.bytes+size)-sharedPart(q.bytes)) {
		return errno.New(unix.ENOBUFS, "the watch has ended: %s", Overflow.Message)
	}
	q.changes, q.bytes = append(q.changes, change), q.bytes+size
	return nil
}

// Take returns all changes that were made before the call and not yet taken. If one has been
// missed, it returns those before it together with an error, and there will be no more.
func (q *Queue) Take() ([]wire.DirChange, error) {
	const maxBatches = 64 // a writer may never pause
	q.mu.Lock()
	defer q.mu.Unlock()
	for range maxBatches {
		if !q.gatherLocked() {
			break
		}
	}
	changes := q.changes
	q.limits.queued.Release(sharedPart(q.bytes))
	q.changes, q.bytes = nil, 0
	if q.missed != nil {
		q.interruptLocked()
	}
	return changes, q.missed
}

func (q *Queue) interruptLocked() {
	if q.watcher != nil {
		_ = q.watcher.kernel.file.SetReadDeadline(time.Unix(1, 0)) // the file is open
	}
}

var errClosed = errors.New("the watch is closed")

// Close gives back all that the queue holds.
func (q *Queue) Close() {
	q.mu.Lock()
	q.missed = errClosed
	q.mu.Unlock()
	_, _ = q.Take()
	<-q.stopped
}
