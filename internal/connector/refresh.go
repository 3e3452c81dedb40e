package connector

import (
	"context"
	"time"

	"golang.org/x/oauth2"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

const (
	// retryPause follows a refresh that failed, since guests decide how often to ask.
	retryPause = 10 * time.Second
	// rejectionPause is the least time between refreshes that a 401 causes.
	rejectionPause = time.Minute
)

// credential returns what to send for a connector, after a refresh if one is due.
func (s *Service) credential(ctx context.Context, e *entry) (string, error) {
	key, due, err := s.current(e)
	if err != nil || !due {
		return key, err
	}
	// The refresh outlives the request: the provider's answer may hold the only refresh
	// token that still works.
	select {
	case result := <-e.vault.refreshing.DoChan("", func() (any, error) { return s.refresh(e) }):
		return result.Val.(string), result.Err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (s *Service) current(e *entry) (key string, due bool, _ error) {
	v := e.vault
	v.mu.Lock()
	defer v.mu.Unlock()
	h, err := s.readLocked(e)
	if err != nil {
		return "", false, err
	}
	due = v.unsaved || h.RefreshToken != "" && (h.spent() || v.rejected)
	switch {
	case due && v.failure != nil && time.Since(v.triedAt) < retryPause:
		return "", false, v.failure
	case !due && h.Key == "":
		return "", false, fault.New(fault.Conflict, "it has no token; an admin can run: roost connector authorize %s", e.Name)
	}
	return h.Key, due, nil
}

func (h held) spent() bool {
	return h.Key == "" || !h.RenewAt.IsZero() && !time.Now().Before(h.RenewAt)
}

// reject has the next request refresh a key that the upstream has refused.
func (v *vault) reject(key string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.open != nil && v.open.Key == key && time.Since(v.triedAt) >= rejectionPause {
		v.rejected = true
	}
}

func (s *Service) refresh(e *entry) (string, error) {
	if !s.begin() {
		return "", fault.New(fault.Unavailable, "the server is shutting down; try again when it is back")
	}
	defer s.working.Done()
	unlock, err := s.lockVault(context.Background(), e)
	if err != nil {
		return "", err
	}
	defer unlock()
	if key, due, err := s.current(e); err != nil || !due {
		return key, err
	}
	v := e.vault
	v.mu.Lock()
	h, err := s.readLocked(e)
	unsaved := v.unsaved
	v.mu.Unlock()

	if err == nil && !unsaved {
		h, err = s.obtain(e, h, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
			return config.TokenSource(ctx, &oauth2.Token{RefreshToken: h.RefreshToken}).Token()
		})
		unsaved = err == nil
	}
	if err == nil {
		err = s.save(context.Background(), e, h)
	}
	v.mu.Lock()
	first := v.failure == nil
	if v.triedAt, v.failure, v.rejected = time.Now(), err, false; err != nil && unsaved {
		v.open, v.unsaved = &h, true
	}
	v.mu.Unlock()
	if err == nil {
		return h.Key, nil
	}
	if first {
		s.cfg.Log.Warn("cannot refresh a connector's token", "org", e.Org, "connector", e.Name, "error", err)
		s.cfg.Journal.Emit(journal.Event{
			Org: e.Org, Type: "connector.refresh_failed", Detail: journal.Detail{"connector": e.Name},
			Message: "connector " + e.Name + " has no fresh token: " + explain(err),
		})
	}
	// A 401 may have been for one endpoint, and any machine can cause one.
	if !unsaved && !h.spent() {
		return h.Key, nil
	}
	return "", err
}
