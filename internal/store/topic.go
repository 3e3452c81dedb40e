package store

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/fault"
)

var errOvertaken = fault.New(fault.Unavailable, "another node changed these records meanwhile, so nothing was changed; try again")

// Load reads all of a topic's records, as they are at one instant, and changes nothing. apply
// then makes memory agree with them. Both run under the topic's mutex.
type Load func(ctx context.Context, q *Queries) (apply func(), err error)

// Topic is records that every node keeps in memory. To change them, Lock, decide by what is
// in memory, Write, change the memory, and Unlock. On SQLite it is a plain mutex.
type Topic struct {
	store *Store
	name  string
	load  Load

	// Lock order: queue, the cluster's lock, then changing. So a wait for another node holds
	// up no reload.
	queue, changing sync.Mutex
	unlock          func()
	// version is that of the memory. It needs changing, at whose release settled takes it.
	version  int64
	settled  atomic.Int64
	outdated atomic.Bool
}

// Follow loads a topic, and has CatchUp load it again after another node's change.
func (s *Store) Follow(ctx context.Context, name string, load Load) (*Topic, error) {
	t := &Topic{store: s, name: name, load: load}
	if err := t.reloadLocked(ctx); err != nil {
		return nil, err
	}
	t.settled.Store(t.version)
	s.following.mu.Lock()
	defer s.following.mu.Unlock()
	s.following.topics = append(s.following.topics, t)
	return t, nil
}

func (t *Topic) reloadLocked(ctx context.Context) error {
	t.settled.Store(-1) // so that every CatchUp waits for this
	t.outdated.Store(false)
	var versions map[string]int64
	var apply func()
	err := t.store.View(ctx, func(q *Queries) (err error) {
		if versions, err = q.versions(ctx); err == nil {
			apply, err = t.load(ctx, q)
		}
		return err
	})
	if err != nil {
		t.outdated.Store(true)
		return fmt.Errorf("read the %s: %w", t.name, err)
	}
	apply()
	t.version = versions[t.name]
	return nil
}

// reachLocked follows a version that has gone back too, as it has in a restored database.
func (t *Topic) reachLocked(ctx context.Context, versions map[string]int64) error {
	if t.version == versions[t.name] && !t.outdated.Load() {
		return nil
	}
	return t.reloadLocked(ctx)
}

func (t *Topic) release() {
	t.settled.Store(t.version)
	t.changing.Unlock()
}

func (t *Topic) reach(ctx context.Context, versions map[string]int64) error {
	if !t.outdated.Load() && t.settled.Load() == versions[t.name] {
		return nil
	}
	t.changing.Lock()
	defer t.release()
	return t.reachLocked(ctx, versions)
}

// CatchUp is Store.CatchUp for this topic alone. The holder of another's lock may call it.
func (t *Topic) CatchUp(ctx context.Context) error {
	if !t.store.Shared() {
		return nil
	}
	versions, err := t.store.latestVersions(ctx)
	if err != nil {
		return err
	}
	return t.reach(ctx, versions)
}

// Lock waits until no node is changing the topic, and brings the memory up to date. Unless it
// fails, call Unlock.
func (t *Topic) Lock(ctx context.Context) error {
	if !t.store.Shared() {
		t.changing.Lock()
		return nil
	}
	t.queue.Lock()
	unlock, err := t.store.Lock(ctx, t.name)
	if err != nil {
		t.queue.Unlock()
		return err
	}
	t.changing.Lock()
	t.unlock = unlock
	versions, err := t.store.latestVersions(ctx)
	if err == nil {
		err = t.reachLocked(ctx, versions)
	}
	if err != nil {
		t.Unlock()
	}
	return err
}

// Unlock ends what Lock began.
func (t *Topic) Unlock() {
	unlock := t.unlock
	t.release()
	if unlock != nil {
		unlock()
		t.queue.Unlock()
	}
}

// Locally runs f, which changes only memory, apart from this node's changes and reloads.
func (t *Topic) Locally(f func()) {
	t.changing.Lock()
	defer t.changing.Unlock()
	f()
}

// Write is Store.Write for the holder of the lock. It fails if the lock was lost, and another
// node has made a change since.
func (t *Topic) Write(ctx context.Context, f func(*Queries) error) error {
	if !t.store.Shared() {
		return t.store.Write(ctx, f)
	}
	err := t.store.Write(ctx, func(q *Queries) error {
		version, err := q.AdvanceTopic(ctx, t.name)
		switch {
		case err != nil:
			return err
		case version != t.version+1:
			return errOvertaken
		}
		return f(q)
	})
	if err == nil {
		t.version++
	}
	return err
}

// Touch has every node, this one too, load the topic again once a transaction other than
// Write's has committed. A topic that is also locked must be locked for it.
func (t *Topic) Touch(ctx context.Context, q *Queries) (err error) {
	if t.store.Shared() {
		_, err = q.AdvanceTopic(ctx, t.name)
	}
	return err
}
