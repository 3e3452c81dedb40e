package connector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// announcePatience is how long a reload waits for machines to take their placeholders. Every
// request of the node waits with it, so a busy machine is left to follow.
const announcePatience = 200 * time.Millisecond

// load is the store.Load of the connectors and the secrets.
func (s *Service) load(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, rowsErr := q.AllConnectors(ctx)
	secrets, secretsErr := s.readSecrets(ctx, q)
	if err := errors.Join(rowsErr, secretsErr); err != nil {
		return nil, err
	}
	byOrg, sealed := map[string][]*entry{}, map[*vault]string{}
	for _, row := range rows {
		e, err := s.entryOf(row)
		if err != nil {
			return nil, fmt.Errorf("read the connector %s: %w", row.Name, err)
		}
		byOrg[row.Org], sealed[e.vault] = append(byOrg[row.Org], e), row.Sealed
	}
	for _, list := range byOrg {
		slices.SortFunc(list, byName)
	}
	return func() {
		for v, text := range sealed {
			v.follow(text)
		}
		s.mu.Lock()
		hadEntries, hadSecrets := s.byOrg, s.secrets
		s.byOrg, s.secrets = byOrg, secrets
		s.mu.Unlock()
		for org, had := range hadSecrets {
			if !slices.Equal(had, secrets[org]) {
				s.Review(org)
			}
		}
		if hadEntries != nil {
			s.announceDifferences(hadEntries, byOrg)
		}
	}, nil
}

func byName(a, b *entry) int { return strings.Compare(a.Name, b.Name) }

// entryOf returns the entry that is in memory, if that is the row's version.
func (s *Service) entryOf(row store.Connector) (*entry, error) {
	c := Connector{ID: row.ID, Org: row.Org, Name: row.Name, Created: time.UnixMilli(row.CreatedAt).UTC(), Updated: time.UnixMilli(row.UpdatedAt).UTC()}
	v := &vault{}
	if had, err := s.find(row.Org, row.ID); err == nil {
		if v = had.vault; had.Updated.Equal(c.Updated) && had.encode() == row.Settings {
			return had, nil
		}
	}
	if err := json.Unmarshal([]byte(row.Settings), &c.Settings); err != nil {
		return nil, err
	}
	return newEntry(c, v)
}

// announceDifferences applies what another node has stored.
func (s *Service) announceDifferences(before, after map[string][]*entry) {
	policies := map[string][]Policy{}
	for _, pair := range [][2]map[string][]*entry{{before, after}, {after, before}} {
		for org, list := range pair[0] {
			for _, e := range list {
				if !slices.Contains(pair[1][org], e) {
					policies[org] = append(policies[org], e.Policy)
				}
			}
		}
	}
	late := time.Now().Add(announcePatience)
	for org, changed := range policies {
		if s.Review(org); !s.begin() {
			return
		}
		done := make(chan struct{})
		go func() {
			defer s.working.Done()
			defer close(done)
			s.changed(org, changed...)
		}()
		select {
		case <-done:
		case <-time.After(time.Until(late)):
		}
	}
}
