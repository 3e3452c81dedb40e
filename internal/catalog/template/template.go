// Package template holds the rules of E2B's templates and snapshots. Each tag of one
// is an image, named NAME or NAME:TAG, and a template lasts as long as it has a tag.
package template

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// tidyInterval is how often uploads and builds are looked over for their age.
const tidyInterval = time.Minute

// Config is what a Service is made of.
type Config struct {
	Store    *store.Store
	Machines *machine.Manager
	Catalog  *catalog.Catalog
	Guard    guard.Guard
	Log      *slog.Logger
}

// Service keeps one node's templates. Its callers authorize the action; it leaves out
// what a principal does not see.
type Service struct {
	cfg     Config
	uploads *uploads
	// slots bounds the builds that run on the node.
	slots *semaphore.Weighted

	closing    context.Context
	startClose context.CancelCauseFunc

	// mu comes after the manager's lock on images.
	mu sync.Mutex
	// unfinished has the builds whose end is not yet recorded, by id.
	unfinished map[string]*job
	orgSlots   map[string]*semaphore.Weighted
	background sync.WaitGroup // grows only under mu, and not once closing
}

// Open fails the builds that the last server left unfinished. The service must be
// closed before the machines are.
func Open(ctx context.Context, cfg Config) (*Service, error) {
	err := cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		return q.FailUnfinishedTemplateBuilds(ctx, store.FailUnfinishedTemplateBuildsParams{
			Node: cfg.Store.Node(), Reason: errStopped.Error(), FinishedAt: time.Now().UnixMilli(),
		})
	})
	if err != nil {
		return nil, err
	}
	s := &Service{
		cfg: cfg, slots: semaphore.NewWeighted(maxRunning), unfinished: map[string]*job{}, orgSlots: map[string]*semaphore.Weighted{},
		uploads: newUploads(func() (workspace, error) { return cfg.Machines.Workspace() }),
	}
	s.closing, s.startClose = context.WithCancelCause(context.Background())
	cfg.Machines.OnImageDeleted(s.imageDeleted)
	s.background.Go(s.watchAges)
	return s, nil
}

func (s *Service) watchAges() {
	ticker := time.NewTicker(tidyInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			s.tidy(s.uploads.expire(now))
		case <-s.closing.Done():
			return
		}
	}
}

// tidy logs the failure of a clean-up.
func (s *Service) tidy(err error) {
	if err != nil {
		s.cfg.Log.Error("cannot clean up after a template", "error", err)
	}
}

// ForgetOrg drops what an organization that has been deleted has left outside the
// database. Its builds end with its tokens.
func (s *Service) ForgetOrg(org string) {
	s.tidy(s.uploads.forget(org))
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.orgSlots, org)
}

// Close ends the builds, and waits until they have cleaned up.
func (s *Service) Close() {
	s.mu.Lock()
	s.startClose(errStopped)
	s.mu.Unlock()
	s.background.Wait()
	s.tidy(s.uploads.close())
}

func missing(err error) bool { return errors.Is(err, store.ErrNotFound) }
