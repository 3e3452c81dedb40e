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
	// changing is held from reading the secrets to storing their successors.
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

func (s *Service) read(e *entry) (held, error) {
	v := e.vault
	v.mu.Lock()
	defer v.mu.Unlock()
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

// take notes secrets that the database has.
func (v *vault) take(h held) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.open, v.unsaved, v.rejected, v.failure = &h, false, false, nil
}

// save stores a connector's secrets durably. It needs the vault's changing.
func (s *Service) save(ctx context.Context, e *entry, h held) error {
	sealed, err := s.seal(e.ID, h)
	if err == nil {
		err = s.cfg.Store.Write(ctx, func(q *store.Queries) error {
			return q.SealConnector(ctx, store.SealConnectorParams{ID: e.ID, Sealed: sealed})
		})
	}
	if err != nil {
		return fmt.Errorf("store the secrets of %s: %w", e.ID, err)
	}
	e.vault.take(h)
	return nil
}
