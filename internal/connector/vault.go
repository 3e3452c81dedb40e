package connector

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/roostvm/roost/internal/store"
)

// held is a connector's secrets. It is sealed as JSON.
type held struct {
	Key          string `json:"key,omitzero"`
	RefreshToken string `json:"refresh_token,omitzero"`
	ClientSecret string `json:"client_secret,omitzero"`
	// RenewAt is somewhat before Key expires, or zero if that is not known.
	RenewAt time.Time `json:"renew_at,omitzero"`
	Grant   *grant    `json:"grant,omitzero"`
}

// vault keeps a connector's secrets, and opens them at their first use.
type vault struct {
	// changing is held from reading the secrets to storing their successors. See lockVault.
	changing   sync.Mutex
	refreshing singleflight.Group

	mu     sync.Mutex
	sealed string
	open   *held
	// unsaved says that the database lacks open, which must not be used until it has it.
	unsaved bool
	// rejected says that the upstream has refused the key.
	rejected bool
	// The latest refresh, and its failure.
	triedAt time.Time
	failure error
}

func (s *Service) seal(id string, h held) (string, error) {
	text, err := json.Marshal(h)
	if err != nil {
		return "", err
	}
	return s.cfg.Secrets.Seal(id, text)
}

// lockVault takes a vault's changing on all nodes, and brings its secrets up to date. So a
// refresh token is spent once.
func (s *Service) lockVault(ctx context.Context, e *entry) (unlock func(), _ error) {
	e.vault.changing.Lock()
	unlockNodes, err := s.cfg.Store.Lock(ctx, e.ID)
	if err == nil {
		if err = s.writing.CatchUp(ctx); err != nil {
			unlockNodes()
		}
	}
	if err != nil {
		e.vault.changing.Unlock()
		return nil, err
	}
	return func() {
		unlockNodes()
		e.vault.changing.Unlock()
	}, nil
}

func (s *Service) read(e *entry) (held, error) {
	e.vault.mu.Lock()
	defer e.vault.mu.Unlock()
	return s.readLocked(e)
}

// readLocked needs the vault's mu.
func (s *Service) readLocked(e *entry) (held, error) {
	v := e.vault
	if v.open == nil {
		text, err := s.cfg.Secrets.Open(e.ID, v.sealed)
		if err != nil {
			return held{}, err
		}
		var h held
		if json.Unmarshal(text, &h) != nil {
			return held{}, fmt.Errorf("the secrets of %s are not JSON", e.ID) // the cause would quote them
		}
		v.open = &h
	}
	return *v.open, nil
}

// take notes secrets that this node has stored.
func (v *vault) take(h held, sealed string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sealed, v.open, v.unsaved, v.rejected, v.failure = sealed, &h, false, false, nil
}

// follow notes the secrets that the database has, which another node may have changed.
func (v *vault) follow(sealed string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.sealed != sealed {
		v.sealed, v.open, v.unsaved, v.rejected, v.failure = sealed, nil, false, false, nil
	}
}

// save stores a connector's secrets durably. It needs the vault's changing.
func (s *Service) save(ctx context.Context, e *entry, h held) error {
	sealed, err := s.seal(e.ID, h)
	if err == nil {
		err = s.writing.Lock(ctx)
	}
	if err == nil {
		defer s.writing.Unlock()
		err = s.writing.Write(ctx, func(q *store.Queries) error {
			return q.SealConnector(ctx, store.SealConnectorParams{ID: e.ID, Sealed: sealed})
		})
	}
	if err != nil {
		return fmt.Errorf("store the secrets of %s: %w", e.ID, err)
	}
	e.vault.take(h, sealed)
	return nil
}
