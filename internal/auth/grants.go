package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// GrantKind tells what a grant is good for.
type GrantKind string

// The kinds of grant. Their values are stored.
const (
	// Session is a browser's sign-in. It opens nothing by itself, and gets passes.
	Session GrantKind = "session"
	// Pass opens one URL for as long as its session lasts.
	Pass GrantKind = "pass"
	// Share opens one URL to whoever has the link.
	Share GrantKind = "share"
	// Console is a browser's sign-in to the console, where it acts as its token.
	Console GrantKind = "console"
	// Shell opens shells in one machine to whoever has the link. They run as its token.
	Shell GrantKind = "shell"
)

const (
	sessionLifetime = 7 * 24 * time.Hour
	// browserToken is the name of the token behind a member's single sign-on.
	browserToken = "browser sign-in"
	maxShareTime = 366 * 24 * time.Hour
	maxShares    = 100 // of one machine, and as many shell links
	// maxHeld bounds a token's sessions, and its passes. One more ends the oldest.
	maxHeld = 1000
)

// Scope is one URL. It names the machine by its id, so that it means nothing to
// a copy, or to a later machine of the same name.
type Scope struct {
	Org, MachineID string
	// Port is 0 for the machine's main URL.
	Port int
}

// Grant is a secret's right to a private URL, to the console or to a shell.
type Grant struct {
	ID   string
	Kind GrantKind
	// A session's scope has only an organization.
	Scope
	Created, Expires time.Time

	hash string
	// token is the hash of the token that it ends with, if there is one.
	token string
	// parent is the session of a pass, or the console's sign-in that a session came with.
	parent *Grant
	valid  context.Context
	end    context.CancelFunc
}

// Valid returns a context that ends when the grant expires or is revoked.
func (g *Grant) Valid() context.Context { return g.valid }

// Grants issues and checks grants. It stores only the hashes of their secrets,
// and a check reads no database.
type Grants struct {
	tokens  *Tokens
	maxHeld int

	// changing makes a change to the database and to byHash one step. Lock order:
	// changing, then mu.
	changing *store.Topic
	mu       sync.RWMutex
	byHash   map[string]*Grant
}

// OpenGrants loads the grants. Sessions end with their token, so call it after
// EnsureAdmin.
func OpenGrants(ctx context.Context, tokens *Tokens) (_ *Grants, err error) {
	gs := &Grants{tokens: tokens, maxHeld: maxHeld, byHash: map[string]*Grant{}}
	gs.changing, err = tokens.store.Follow(ctx, "grants", gs.load)
	return gs, err
}

// load keeps the grants that it has, so that what hangs on them ends only when they do.
func (gs *Grants) load(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, err := q.ListURLGrants(ctx, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	depth := map[string]int{string(Session): 1, string(Pass): 2} // each needs its parent
	slices.SortFunc(rows, func(a, b store.URLGrant) int { return depth[a.Kind] - depth[b.Kind] })
	return func() {
		gs.mu.RLock()
		gone := maps.Clone(gs.byHash)
		gs.mu.RUnlock()
		for _, row := range rows {
			if gone[row.Hash] == nil {
				gs.add(row)
			}
			delete(gone, row.Hash)
		}
		for _, g := range gone {
			g.end()
		}
	}, gs.tokens.CatchUp(ctx) // a grant whose token is unknown would end at once
}

func (gs *Grants) add(row store.URLGrant) *Grant {
	g := &Grant{
		ID: row.ID, Kind: GrantKind(row.Kind), Scope: Scope{Org: row.Org, MachineID: row.Machine.String, Port: int(row.Port)},
		Created: time.UnixMilli(row.CreatedAt).UTC(), Expires: time.UnixMilli(row.ExpiresAt).UTC(), hash: row.Hash, token: row.Token.String,
	}
	within := context.Background()
	if row.Token.Valid {
		within = gs.tokens.life(g.token)
	}
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if g.parent = gs.byHash[row.Session.String]; g.parent != nil {
		within, g.token = g.parent.valid, g.parent.token
	}
	g.valid, g.end = context.WithDeadline(within, g.Expires)
	if row.Session.Valid && g.parent == nil {
		g.end() // its parent's token has ended
	}
	gs.byHash[g.hash] = g
	context.AfterFunc(g.valid, func() {
		gs.mu.Lock()
		defer gs.mu.Unlock()
		delete(gs.byHash, g.hash)
	})
	return g
}

// inForce asks the wall clock too, since timers stand still in a suspended host.
func (g *Grant) inForce() bool { return g.valid.Err() == nil && time.Now().Before(g.Expires) }

// Find returns the grant that has this secret, or nil. It must be of one of the kinds, so
// that no secret opens what another kind was made for.
func (gs *Grants) Find(secret string, kinds ...GrantKind) *Grant {
	key := hash(secret)
	gs.mu.RLock()
	defer gs.mu.RUnlock()
	if g := gs.byHash[key]; g != nil && slices.Contains(kinds, g.Kind) && g.inForce() {
		return g
	}
	return nil
}

func (gs *Grants) where(match func(*Grant) bool) (found []*Grant) {
	gs.mu.RLock()
	defer gs.mu.RUnlock()
	for _, g := range gs.byHash {
		if match(g) && g.inForce() {
			found = append(found, g)
		}
	}
	return found
}

func orNull(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }

// issueLocked completes and stores row. It needs changing.
func (gs *Grants) issueLocked(ctx context.Context, row store.URLGrant, scope Scope, expires time.Time) (g *Grant, secret string, err error) {
	secret = strings.ToLower(rand.Text())
	row.Hash, row.ID = hash(secret), strings.ToLower(rand.Text()[:8])
	row.Org, row.Machine, row.Port = scope.Org, orNull(scope.MachineID), int64(scope.Port)
	row.CreatedAt, row.ExpiresAt = time.Now().UnixMilli(), expires.UnixMilli()
	err = gs.changing.Write(ctx, func(q *store.Queries) error {
		if err := q.DeleteExpiredURLGrants(ctx, row.CreatedAt); err != nil {
			return err
		}
		return q.InsertURLGrant(ctx, store.InsertURLGrantParams(row))
	})
	if err != nil {
		return nil, "", err
	}
	return gs.add(row), secret, nil
}

// makeRoomLocked keeps a token within maxHeld for one more grant. It needs changing.
func (gs *Grants) makeRoomLocked(ctx context.Context, kind GrantKind, token string) error {
	held := gs.where(func(g *Grant) bool { return g.Kind == kind && g.token == token })
	if len(held) < gs.maxHeld {
		return nil
	}
	return gs.revokeLocked(ctx, slices.MinFunc(held, byAge))
}

func byAge(a, b *Grant) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) }

// ShareAs opens a URL, for a time, to whoever has the secret. It ends with by's
// token, unless that is the admin token.
func (gs *Grants) ShareAs(ctx context.Context, by Principal, scope Scope, lifetime time.Duration) (share *Grant, secret string, err error) {
	if lifetime < time.Second || lifetime > maxShareTime {
		return nil, "", fault.New(fault.Invalid, "a share link lasts from a second to a year (%dh), not %s", maxShareTime/time.Hour, lifetime)
	}
	if err := gs.changing.Lock(ctx); err != nil {
		return nil, "", err
	}
	defer gs.changing.Unlock()
	if len(gs.Shares(scope.MachineID)) >= maxShares {
		return nil, "", fault.New(fault.Conflict, "the machine has %d share links, which is the most; revoke one first", maxShares)
	}
	return gs.issueLocked(ctx, store.URLGrant{Kind: string(Share), Token: orNull(by.shareBond())}, scope, time.Now().Add(lifetime))
}

// Shares returns a machine's shares that are in force, oldest first.
func (gs *Grants) Shares(machineID string) []*Grant { return gs.ofMachine(Share, machineID) }

func (gs *Grants) ofMachine(kind GrantKind, machineID string) []*Grant {
	found := gs.where(func(g *Grant) bool { return g.Kind == kind && g.MachineID == machineID })
	slices.SortFunc(found, byAge)
	return found
}

// Revoke ends a grant, and those that were made within it.
func (gs *Grants) Revoke(ctx context.Context, g *Grant) error {
	if err := gs.changing.Lock(ctx); err != nil {
		return err
	}
	defer gs.changing.Unlock()
	return gs.revokeLocked(ctx, g)
}

func (gs *Grants) revokeLocked(ctx context.Context, g *Grant) error {
	err := gs.changing.Write(ctx, func(q *store.Queries) error { return q.DeleteURLGrant(ctx, g.hash) })
	if err == nil {
		g.end()
	}
	return err
}

// Forget ends the grants of a destroyed machine, whose rows went with its own.
func (gs *Grants) Forget(machineID string) {
	for _, g := range gs.where(func(g *Grant) bool { return g.MachineID == machineID }) {
		g.end()
	}
}
