package connector

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

// Config is what a Service is made of.
type Config struct {
	Store   *store.Store
	Secrets *secret.Box
	Journal *journal.Journal
	// Dial connects to OAuth token endpoints.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Roots verify every upstream. Nil means the host's.
	Roots *x509.CertPool
	Log   *slog.Logger
}

// Service holds the connectors of all organizations.
type Service struct {
	cfg       Config
	authority *authority
	// complaints bounds the lines of the log that guests cause.
	complaints rate.Sometimes

	// Lock order: a vault's changing, then writing, then usesMu, then mu.
	writing *store.Topic

	usesMu sync.Mutex
	uses   map[*use]struct{}

	mu sync.RWMutex
	// byOrg holds lists in order of name, which are replaced and never changed.
	byOrg    map[string][]*entry
	secrets  map[string][]*storedSecret // likewise
	onChange func(org string, affected func(Machine) bool)
	console  string
	closed   bool
	working  sync.WaitGroup // grows only under mu, and not once closed
}

// entry is one version of a connector. All versions share a vault.
type entry struct {
	Connector
	places []site
	rules  rules
	vault  *vault
}

func newEntry(c Connector, v *vault) (*entry, error) {
	r, err := c.Policy.rules()
	return &entry{Connector: c, places: c.sites(), rules: r, vault: v}, err
}

// Open reads the connectors, and makes the certificate authority if there is none.
func Open(ctx context.Context, cfg Config) (_ *Service, err error) {
	s := &Service{cfg: cfg, complaints: rate.Sometimes{Interval: time.Minute}, uses: map[*use]struct{}{}}
	if s.authority, err = openAuthority(ctx, cfg); err != nil {
		return nil, fmt.Errorf("open the connectors' certificate authority: %w", err)
	}
	s.writing, err = cfg.Store.Follow(ctx, "connectors", s.load)
	return s, err
}

// Close waits until the tokens that are being refreshed are stored.
func (s *Service) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.working.Wait()
	return nil
}

// begin adds to working, unless the service is closed.
func (s *Service) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.working.Add(1)
	}
	return !s.closed
}

// Authority is the certificate that guests must trust, as PEM.
func (s *Service) Authority() []byte { return s.authority.pem }

// OnChange sets what is called when the Env of some machines may have changed. The
// change returns when f has.
func (s *Service) OnChange(f func(org string, affected func(Machine) bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onChange = f
}

func (s *Service) entries(org string) []*entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byOrg[org]
}

// replace puts e, or nothing if it is nil, in the place of the connector with that id.
func (s *Service) replace(org, id string, e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(s.byOrg[org]), func(old *entry) bool { return old.ID == id })
	if e != nil {
		list = append(list, e)
	}
	slices.SortFunc(list, byName)
	s.byOrg[org] = list
}

// find takes an id or a name.
func (s *Service) find(org, key string) (*entry, error) {
	for _, e := range s.entries(org) {
		if e.ID == key || strings.EqualFold(e.Name, key) {
			return e, nil
		}
	}
	return nil, fault.New(fault.NotFound, "there is no connector %.80q; run: roost connector list", key)
}

// Get describes the connector that has this id or name.
func (s *Service) Get(org, key string) (Connector, error) {
	e, err := s.find(org, key)
	if err != nil {
		return Connector{}, err
	}
	return e.Connector, nil
}

// List returns an organization's connectors, in order of name.
func (s *Service) List(org string) (list []Connector) {
	for _, e := range s.entries(org) {
		list = append(list, e.Connector)
	}
	return list
}

// Env returns the placeholders of a machine as KEY=VALUE pairs, and whether any
// of its connections may be answered. Of two with the same variable, the first by name has it.
func (s *Service) Env(m Machine) (env []string, admitted bool) {
	admitted = m.Headers != nil
	var taken []string
	for _, e := range s.entries(m.Org) {
		if e.Pending || !e.Policy.Admits(m) {
			continue
		}
		admitted = true
		for _, name := range e.Env {
			if !slices.Contains(taken, name) {
				taken, env = append(taken, name), append(env, name+"="+e.Placeholder())
			}
		}
	}
	return env, admitted
}

// use is a request in flight that has a credential.
type use struct {
	org     string
	allowed func() bool
	cut     func()
}

// hold has Review watch a use until release is called. It fails if the use has
// been forbidden since it was judged.
func (s *Service) hold(u *use) (release func(), ok bool) {
	s.usesMu.Lock()
	s.uses[u] = struct{}{}
	s.usesMu.Unlock()
	return func() {
		s.usesMu.Lock()
		defer s.usesMu.Unlock()
		delete(s.uses, u)
	}, u.allowed()
}

// Review cuts the requests in flight that an organization's connectors no longer
// allow. Call it after a change to a machine's labels or headers. It does not block.
func (s *Service) Review(org string) {
	s.usesMu.Lock()
	defer s.usesMu.Unlock()
	for u := range s.uses {
		if u.org == org && !u.allowed() {
			u.cut()
		}
	}
}

// changed applies a change to the machines that any of the policies admits.
func (s *Service) changed(org string, policies ...Policy) {
	s.Review(org)
	s.mu.RLock()
	tell := s.onChange
	s.mu.RUnlock()
	if tell != nil {
		tell(org, func(m Machine) bool {
			return slices.ContainsFunc(policies, func(p Policy) bool { return p.Admits(m) })
		})
	}
}
