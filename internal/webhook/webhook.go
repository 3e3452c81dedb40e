// Package webhook posts an organization's events to its endpoints, signed as the
// Standard Webhooks specification says.
//
// Each webhook has a goroutine, and a position in the events that moves only after
// a delivery. So each gets its events in order and at least once, and none waits
// for another.
package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

const (
	maxPerOrg   = 20
	secretBytes = 32
)

var validName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)

// Config is what a Service is made of.
type Config struct {
	Store   *store.Store
	Journal *journal.Journal
	Secrets *secret.Box
	// Dialer is for the webhooks that the operator did not make. Its Control refuses
	// what they may not reach.
	Dialer *net.Dialer
	// Attempted is told how each delivery of an event went.
	Attempted func(org string, result Result)
	Log       *slog.Logger
}

// Service keeps the webhooks of all organizations, and delivers to them.
type Service struct {
	cfg    Config
	sender *sender
	// backoff is the pause after so many failures in a row.
	backoff func(failures int64) time.Duration

	// changing is held to add or delete a webhook. It comes before mu.
	changing *store.Topic

	mu sync.Mutex
	// orgs and workers are by the webhook's id.
	orgs    map[string]string
	workers map[string]*worker
	// term is the context of the Deliver in progress, or nil.
	term    context.Context
	running sync.WaitGroup // grows only under mu, and only in a term
}

// Open reads the webhooks. Nothing is sent to them before Deliver.
func Open(ctx context.Context, cfg Config) (*Service, error) { return open(ctx, cfg, backoff) }

func open(ctx context.Context, cfg Config, backoff func(int64) time.Duration) (_ *Service, err error) {
	s := &Service{cfg: cfg, sender: newSender(cfg), backoff: backoff, workers: map[string]*worker{}}
	s.changing, err = cfg.Store.Follow(ctx, "webhooks", s.load)
	return s, err
}

func (s *Service) load(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, err := q.ListAllWebhooks(ctx)
	orgs := map[string]string{}
	for _, row := range rows {
		orgs[row.ID] = row.Org
	}
	return func() { s.restaff(func() { s.orgs = orgs }) }, err
}

// Deliver goes on with the deliveries where they were left, until ctx ends. It then breaks off
// those in progress, which the next Deliver repeats. One node at a time calls it.
func (s *Service) Deliver(ctx context.Context) {
	s.restaff(func() { s.term = ctx })
	<-ctx.Done()
	s.restaff(func() { s.term = nil })
	s.running.Wait()
}

// Close drops the idle connections.
func (s *Service) Close() { s.sender.close() }

// Options describes a new webhook.
type Options struct {
	Name, URL string
	// Types is as journal.ParseTypes takes it.
	Types []string
	// ByOperator lets it reach any address that the server can.
	ByOperator bool
}

// Info describes a webhook and how its deliveries go. Its JSON is the API's.
type Info struct {
	Name string `json:"name"`
	// Origin is the URL's scheme and host. The rest is often a secret.
	Origin  string        `json:"origin"`
	Types   journal.Types `json:"types"`
	Created time.Time     `json:"created_at"`
	// Secret is set only by Create.
	Secret string `json:"secret,omitempty"`

	// Position is the id of the last event that is done with, and Behind how many of
	// any type have come since.
	Position  int64 `json:"position"`
	Behind    int64 `json:"behind"`
	Delivered int64 `json:"delivered"`
	Abandoned int64 `json:"abandoned"`
	// Failures counts the attempts since the last that succeeded.
	Failures    int64     `json:"failures"`
	LastSuccess time.Time `json:"last_success_at,omitzero"`
	LastFailure time.Time `json:"last_failure_at,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
}

func infoOf(row store.Webhook, head int64) Info {
	return Info{
		Name: row.Name, Origin: row.Origin, Types: typesOf(row), Created: store.TimeOf(row.CreatedAt),
		Position: row.Position, Behind: max(0, head-row.Position), Delivered: row.Delivered, Abandoned: row.Abandoned,
		Failures: row.Attempts, LastSuccess: store.TimeOf(row.LastSuccessAt), LastFailure: store.TimeOf(row.LastFailureAt), LastError: row.LastError,
	}
}

func typesOf(row store.Webhook) journal.Types {
	return strings.FieldsFunc(row.Types, func(r rune) bool { return r == ',' })
}

// Create makes a webhook for the events from now on. Its secret is never shown again.
func (s *Service) Create(ctx context.Context, org string, opts Options) (Info, error) {
	if !validName.MatchString(opts.Name) {
		return Info{}, fault.New(fault.Invalid,
			"a webhook's name is up to 63 lowercase letters, digits and hyphens, and starts with a letter")
	}
	endpoint, err := s.sender.parse(opts.URL, opts.ByOperator)
	if err != nil {
		return Info{}, err
	}
	types, err := journal.ParseTypes(opts.Types...)
	if err != nil {
		return Info{}, err
	}
	key := make([]byte, secretBytes)
	rand.Read(key)
	row := store.Webhook{
		ID: strings.ToLower(rand.Text()), Org: org, Name: opts.Name, Origin: endpoint.Scheme + "://" + endpoint.Host,
		Types: strings.Join(types, ","), ByOperator: opts.ByOperator, CreatedAt: time.Now().UnixMilli(),
	}
	if row.SealedURL, err = s.cfg.Secrets.Seal(row.ID+"/url", []byte(endpoint.String())); err != nil {
		return Info{}, err
	}
	if row.SealedSecret, err = s.cfg.Secrets.Seal(row.ID, key); err != nil {
		return Info{}, err
	}
	if row.Position, err = s.cfg.Journal.Head(ctx, org); err != nil {
		return Info{}, err
	}
	if err := s.insert(context.WithoutCancel(ctx), row); err != nil {
		return Info{}, err
	}
	info := infoOf(row, row.Position)
	info.Secret = "whsec_" + base64.StdEncoding.EncodeToString(key)
	return info, nil
}

func (s *Service) insert(ctx context.Context, row store.Webhook) error {
	if err := s.changing.Lock(ctx); err != nil {
		return err
	}
	defer s.changing.Unlock()
	err := s.changing.Write(ctx, func(q *store.Queries) error {
		others, err := q.ListWebhooks(ctx, row.Org)
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(others, func(other store.Webhook) bool { return other.Name == row.Name }):
			return fault.New(fault.Conflict, "the webhook %q already exists; choose another name, or run: roost webhook delete %[1]s", row.Name)
		case len(others) >= maxPerOrg:
			return fault.Over(fault.Count{Limit: maxPerOrg, Current: len(others)}, "an organization may have %d webhooks; delete one first", maxPerOrg)
		}
		return q.InsertWebhook(ctx, store.InsertWebhookParams(row))
	})
	if err == nil {
		s.restaff(func() { s.orgs[row.ID] = row.Org })
	}
	return err
}

// List returns an organization's webhooks, in order of name.
func (s *Service) List(ctx context.Context, org string) ([]Info, error) {
	head, err := s.cfg.Journal.Head(ctx, org)
	if err != nil {
		return nil, err
	}
	rows, err := s.cfg.Store.Read.ListWebhooks(ctx, org)
	infos := make([]Info, len(rows))
	for i, row := range rows {
		infos[i] = infoOf(row, head)
	}
	return infos, err
}

func (s *Service) find(ctx context.Context, org, name string) (store.Webhook, error) {
	row, err := s.cfg.Store.Read.FindWebhook(ctx, store.FindWebhookParams{Org: org, Name: name})
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.NotFound, "there is no webhook %.80q; run: roost webhook list", name)
	}
	return row, err
}

// Delete removes a webhook. No delivery begins on this node after it has returned.
func (s *Service) Delete(ctx context.Context, org, name string) error {
	row, err := s.find(ctx, org, name)
	if err != nil {
		return err
	}
	if err := s.changing.Lock(ctx); err != nil {
		return err
	}
	defer s.changing.Unlock()
	if err := s.changing.Write(ctx, func(q *store.Queries) error { return q.DeleteWebhook(ctx, row.ID) }); err != nil {
		return err
	}
	s.restaff(func() { delete(s.orgs, row.ID) })
	if w := s.worker(row.ID); w != nil {
		<-w.stopped
	}
	return nil
}

// Test sends a ping, once. If it arrives, the deliveries that wait for their next
// attempt on this node go at once.
func (s *Service) Test(ctx context.Context, org, name string) (Attempt, error) {
	row, err := s.find(ctx, org, name)
	if err != nil {
		return Attempt{}, err
	}
	ping := journal.Event{Time: time.Now().UTC(), Org: org, Type: "webhook.ping", Message: "a test of the webhook " + name}
	attempt := s.sender.send(ctx, row, "ping_"+strings.ToLower(rand.Text()), ping)
	if w := s.worker(row.ID); w != nil && attempt.OK {
		w.retryNow()
	}
	return attempt, nil
}
