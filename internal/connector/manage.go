package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	idPrefix = "conn_"
	// maxConnectors is for each organization.
	maxConnectors = 256
)

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (s Settings) encode() string {
	text, _ := json.Marshal(s) // it holds only strings and flags
	return string(text)
}

// Create stores a connector. Without a name, it is named after its provider.
func (s *Service) Create(ctx context.Context, org string, o Options) (Connector, error) {
	if err := o.complete(); err != nil {
		return Connector{}, err
	}
	c := Connector{ID: idPrefix + strings.ToLower(rand.Text()[:16]), Org: org, Name: o.Name, Settings: o.Settings, Created: now()}
	c.Updated = c.Created
	sealed, err := s.seal(c.ID, held{Key: o.Key, RefreshToken: o.RefreshToken, ClientSecret: o.ClientSecret})
	if err == nil {
		err = s.insert(context.WithoutCancel(ctx), &c, sealed)
	}
	if err != nil {
		return Connector{}, err
	}
	s.changed(org, c.Policy)
	return c, nil
}

func (s *Service) insert(ctx context.Context, c *Connector, sealed string) error {
	if err := s.writing.Lock(ctx); err != nil {
		return err
	}
	defer s.writing.Unlock()
	if count := len(s.entries(c.Org)); count >= maxConnectors {
		return fault.Over(fault.Count{Limit: maxConnectors, Current: count}, "an organization has at most %d connectors; delete one first", maxConnectors)
	}
	taken := func(name string) bool {
		_, err := s.find(c.Org, name)
		return err == nil
	}
	if c.Name == "" {
		c.Name = c.Provider
		for n := 2; taken(c.Name); n++ {
			c.Name = fmt.Sprintf("%s-%d", c.Provider, n)
		}
	} else if taken(c.Name) {
		return fault.New(fault.Conflict, "connector %q already exists; choose another name, or run: roost connector update %[1]s", c.Name)
	}
	e, err := newEntry(*c, &vault{sealed: sealed})
	if err != nil {
		return err
	}
	err = s.writing.Write(ctx, func(q *store.Queries) error {
		return q.InsertConnector(ctx, store.InsertConnectorParams{
			ID: c.ID, Org: c.Org, Name: c.Name, Settings: c.encode(), Sealed: sealed, CreatedAt: c.Created.UnixMilli(), UpdatedAt: c.Updated.UnixMilli(),
		})
	})
	if err == nil {
		s.replace(c.Org, c.ID, e)
	}
	return err
}

// Update describes a change to a connector. A nil or empty field stays as it is.
type Update struct {
	Description *string
	Env         *[]string
	Policy      *Policy
	Secrets
}

// Update makes all of the changes or none, and cuts the requests that they forbid.
func (s *Service) Update(ctx context.Context, org, key string, u Update) (Connector, error) {
	old, err := s.find(org, key)
	if err != nil {
		return Connector{}, err
	}
	given := u.Secrets != Secrets{}
	if err := u.clean(old.OAuth != nil); err != nil {
		return Connector{}, err
	} else if given && u.Secrets == (Secrets{}) {
		return Connector{}, invalid("the new secret is empty, so the old one stays")
	}
	edit := func(c *Settings) error {
		c.Description, c.Env, c.Policy = *cmp.Or(u.Description, &c.Description), *cmp.Or(u.Env, &c.Env), *cmp.Or(u.Policy, &c.Policy)
		c.Pending = c.Pending && u.Key+u.RefreshToken == ""
		return c.checkChangeable()
	}
	if !given {
		return s.announce(s.rewrite(ctx, old, nil, edit))
	}
	unlock, err := s.lockVault(ctx, old)
	if err != nil {
		return Connector{}, err
	}
	h, _ := s.read(old) // what no key opens is replaced whole
	if u.Key+u.RefreshToken != "" {
		h = held{Key: u.Key, RefreshToken: u.RefreshToken, ClientSecret: h.ClientSecret}
	}
	h.ClientSecret = cmp.Or(u.ClientSecret, h.ClientSecret)
	before, after, err := s.rewrite(ctx, old, &h, edit)
	unlock()
	return s.announce(before, after, err)
}

// rewrite stores a connector's next version. With secrets, it needs the vault's changing.
func (s *Service) rewrite(ctx context.Context, of *entry, secrets *held, edit func(*Settings) error) (before, after *entry, err error) {
	ctx = context.WithoutCancel(ctx)
	if err := s.writing.Lock(ctx); err != nil {
		return nil, nil, err
	}
	defer s.writing.Unlock()
	if before, err = s.find(of.Org, of.ID); err != nil {
		return nil, nil, err
	}
	c := before.Connector
	c.Updated = now()
	if err := edit(&c.Settings); err != nil {
		return nil, nil, err
	}
	var sealed string
	if after, err = newEntry(c, before.vault); err == nil && secrets != nil {
		sealed, err = s.seal(c.ID, *secrets)
	}
	if err != nil {
		return nil, nil, err
	}
	err = s.writing.Write(ctx, func(q *store.Queries) error {
		err := q.UpdateConnector(ctx, store.UpdateConnectorParams{ID: c.ID, Settings: c.encode(), UpdatedAt: c.Updated.UnixMilli()})
		if err != nil || secrets == nil {
			return err
		}
		return q.SealConnector(ctx, store.SealConnectorParams{ID: c.ID, Sealed: sealed})
	})
	if err != nil {
		return nil, nil, err
	}
	if secrets != nil {
		after.vault.take(*secrets, sealed)
	}
	s.replace(c.Org, c.ID, after)
	return before, after, nil
}

// announce applies what rewrite has stored.
func (s *Service) announce(before, after *entry, err error) (Connector, error) {
	if err != nil {
		return Connector{}, err
	}
	s.changed(after.Org, before.Policy, after.Policy)
	return after.Connector, nil
}

// Delete removes a connector, and cuts its requests.
func (s *Service) Delete(ctx context.Context, org, key string) (Connector, error) {
	ctx = context.WithoutCancel(ctx)
	if err := s.writing.Lock(ctx); err != nil {
		return Connector{}, err
	}
	e, err := s.find(org, key)
	if err == nil {
		err = s.writing.Write(ctx, func(q *store.Queries) error { return q.DeleteConnector(ctx, e.ID) })
	}
	if err == nil {
		s.replace(org, e.ID, nil)
	}
	s.writing.Unlock()
	return s.announce(e, e, err)
}

// Forget drops the connectors and secrets of an organization whose records have been deleted.
func (s *Service) Forget(org string) {
	s.writing.Locally(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.byOrg, org)
		delete(s.secrets, org)
	})
	s.Review(org)
}
