package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	secretPrefix = "sec_"
	// maxSecrets is for each organization.
	maxSecrets = 1000

	maxMetadataEntries = 32
	maxMetadataKey     = 128
	maxMetadataBytes   = 8192
)

var validSecretName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// Secret describes a value that a machine's Headers can name, and does not hold it.
// Unlike a connector's, the value is tied to no host.
type Secret struct {
	ID, Org, Name string
	// Version counts the values that it has had.
	Version int64
	// Metadata must not be changed.
	Metadata         map[string]string
	Created, Updated time.Time
}

// storedSecret is one version of a secret.
type storedSecret struct {
	Secret
	sealed string
	value  atomic.Pointer[string] // from its first use
}

func bySecretName(a, b *storedSecret) int { return strings.Compare(a.Name, b.Name) }

// readSecrets keeps the versions that are in memory.
func (s *Service) readSecrets(ctx context.Context, q *store.Queries) (map[string][]*storedSecret, error) {
	rows, err := q.AllSecrets(ctx)
	secrets := map[string][]*storedSecret{}
	for _, row := range rows {
		stored, missing := s.findSecret(row.Org, row.ID)
		if missing != nil || stored.Version != row.Version {
			stored = &storedSecret{sealed: row.Sealed, Secret: Secret{
				ID: row.ID, Org: row.Org, Name: row.Name, Version: row.Version,
				Created: time.UnixMilli(row.CreatedAt).UTC(), Updated: time.UnixMilli(row.UpdatedAt).UTC(),
			}}
			if err := json.Unmarshal([]byte(row.Metadata), &stored.Metadata); err != nil {
				return nil, fmt.Errorf("read the secret %s: %w", row.Name, err)
			}
		}
		secrets[row.Org] = append(secrets[row.Org], stored)
	}
	for _, list := range secrets {
		slices.SortFunc(list, bySecretName)
	}
	return secrets, err
}

func (s *Service) secretsOf(org string) []*storedSecret {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.secrets[org]
}

// findSecret takes an id, or a name in any case.
func (s *Service) findSecret(org, key string) (*storedSecret, error) {
	name := strings.ToLower(key)
	for _, stored := range s.secretsOf(org) {
		if stored.ID == key || stored.Name == name {
			return stored, nil
		}
	}
	return nil, fault.New(fault.NotFound, "there is no secret %.128q; an admin makes one with Secret.create", key)
}

// replaceSecret puts next, or nothing if it is nil, in the place of the secret.
func (s *Service) replaceSecret(of Secret, next *storedSecret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(s.secrets[of.Org]), func(old *storedSecret) bool { return old.ID == of.ID })
	if next != nil {
		list = append(list, next)
	}
	slices.SortFunc(list, bySecretName)
	s.secrets[of.Org] = list
}

func (s *Service) valueOf(stored *storedSecret) (string, error) {
	if value := stored.value.Load(); value != nil {
		return *value, nil
	}
	text, err := s.cfg.Secrets.Open(stored.ID, stored.sealed)
	if err == nil {
		stored.value.Store(new(string(text)))
	}
	return string(text), err
}

// GetSecret describes the secret that has this id or name.
func (s *Service) GetSecret(org, key string) (Secret, error) {
	stored, err := s.findSecret(org, key)
	if err != nil {
		return Secret{}, err
	}
	return stored.Secret, nil
}

// ListSecrets returns an organization's secrets, in order of name.
func (s *Service) ListSecrets(org string) (list []Secret) {
	for _, stored := range s.secretsOf(org) {
		list = append(list, stored.Secret)
	}
	return list
}

func checkSecretName(name string) error {
	if !validSecretName.MatchString(name) || strings.HasPrefix(strings.ToLower(name), secretPrefix) {
		return invalid("a secret's name has 1 to 128 letters, digits, dots, hyphens and underscores, and starts with no dot, hyphen or %q", secretPrefix)
	}
	return nil
}

// CreateSecret stores a secret under its name in lower case.
func (s *Service) CreateSecret(ctx context.Context, org, name, value string, metadata map[string]string) (Secret, error) {
	if err := checkSecretName(name); err != nil {
		return Secret{}, err
	}
	name = strings.ToLower(name)
	if err := s.writing.Lock(ctx); err != nil {
		return Secret{}, err
	}
	defer s.writing.Unlock()
	if _, err := s.findSecret(org, name); err == nil {
		return Secret{}, fault.New(fault.Conflict, "secret %q already exists; choose another name, or give it a new value with Secret.update", name)
	}
	if count := len(s.secretsOf(org)); count >= maxSecrets {
		return Secret{}, fault.Over(fault.Count{Limit: maxSecrets, Current: count}, "an organization has at most %d secrets; delete one first", maxSecrets)
	}
	return s.saveSecret(ctx, Secret{ID: secretPrefix + strings.ToLower(rand.Text()[:16]), Org: org, Name: name, Metadata: metadata}, value)
}

// UpdateSecret replaces a secret's value from the next request on, and its metadata
// unless that is nil.
func (s *Service) UpdateSecret(ctx context.Context, org, key, value string, metadata map[string]string) (Secret, error) {
	if err := s.writing.Lock(ctx); err != nil {
		return Secret{}, err
	}
	defer s.writing.Unlock()
	next, err := s.GetSecret(org, key)
	if err != nil {
		return Secret{}, err
	}
	if metadata != nil {
		next.Metadata = metadata
	}
	return s.saveSecret(ctx, next, value)
}

// saveSecret stores a secret's next version. It needs writing.
func (s *Service) saveSecret(ctx context.Context, next Secret, value string) (Secret, error) {
	given := Secrets{Key: value}
	if err := cmp.Or(given.clean(false), checkMetadata(next.Metadata)); err != nil {
		return Secret{}, err
	} else if given.Key == "" {
		return Secret{}, invalid("the secret's value is empty, so nothing was stored")
	}
	next.Version, next.Updated = next.Version+1, now()
	next.Created = cmp.Or(next.Created, next.Updated)
	sealed, err := s.cfg.Secrets.Seal(next.ID, []byte(given.Key))
	if err != nil {
		return Secret{}, err
	}
	metadata, _ := json.Marshal(next.Metadata) // it holds only strings
	ctx = context.WithoutCancel(ctx)
	err = s.writing.Write(ctx, func(q *store.Queries) error {
		return q.SaveSecret(ctx, store.SaveSecretParams{
			ID: next.ID, Org: next.Org, Name: next.Name, Version: next.Version, Metadata: string(metadata), Sealed: sealed,
			CreatedAt: next.Created.UnixMilli(), UpdatedAt: next.Updated.UnixMilli(),
		})
	})
	if err != nil {
		return Secret{}, fmt.Errorf("store the secret %s: %w", next.Name, err)
	}
	s.replaceSecret(next, &storedSecret{Secret: next, sealed: sealed})
	return next, nil
}

func checkMetadata(metadata map[string]string) error {
	size, fits := 0, len(metadata) <= maxMetadataEntries
	for key, value := range metadata {
		size += len(key) + len(value)
		fits = fits && len(key) <= maxMetadataKey && len(value) <= maxTextBytes
	}
	if !fits || size > maxMetadataBytes {
		return invalid("a secret's metadata has at most %d entries and %d bytes, with keys of up to %d bytes and values of up to %d",
			maxMetadataEntries, maxMetadataBytes, maxMetadataKey, maxTextBytes)
	}
	return nil
}

// DeleteSecret removes a secret, and cuts the requests that carry it.
func (s *Service) DeleteSecret(ctx context.Context, org, key string) (Secret, error) {
	defer s.Review(org)
	if err := s.writing.Lock(ctx); err != nil {
		return Secret{}, err
	}
	defer s.writing.Unlock()
	old, err := s.GetSecret(org, key)
	if err != nil {
		return Secret{}, err
	}
	ctx = context.WithoutCancel(ctx)
	if err := s.writing.Write(ctx, func(q *store.Queries) error { return q.DeleteSecret(ctx, old.ID) }); err != nil {
		return Secret{}, fmt.Errorf("delete the secret %s: %w", old.Name, err)
	}
	s.replaceSecret(old, nil)
	return old, nil
}
