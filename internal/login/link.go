package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

// maxLinks bounds the unused links of one token or user. One more ends the oldest.
const maxLinks = 16

// ErrLinkSpent does not tell a link that was used from one that never was.
var ErrLinkSpent = fault.New(fault.Gone, "this sign-in link has been used or has expired; for another, run: roost open")

// Link signs one browser in to the console, once.
type Link struct {
	Secret  string
	Expires time.Time
}

// claim is what a link stands for: a token's holder, or a user whom the provider has
// just vouched for.
type claim struct {
	// next is the path that it leads to.
	next    string
	holder  auth.Principal
	user    auth.User
	expires time.Time
}

func (c claim) owner() string { return cmp.Or(c.holder.TokenID, c.user.ID) }

type linkHash [sha256.Size]byte

// links are held in memory alone, since they last for minutes.
type links struct {
	mu     sync.Mutex
	unused map[linkHash]claim
	// ofOwner has each owner's latest links, oldest first.
	ofOwner map[string][]linkHash
	swept   time.Time
}

func newLinks() *links {
	return &links{unused: map[linkHash]claim{}, ofOwner: map[string][]linkHash{}}
}

func (ls *links) add(c claim, now time.Time) Link {
	c.expires = now.Add(stepLifetime)
	if !c.holder.Expires.IsZero() && c.holder.Expires.Before(c.expires) {
		c.expires = c.holder.Expires
	}
	secret := strings.ToLower(rand.Text())
	hash := sha256.Sum256([]byte(secret))
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if now.Sub(ls.swept) > stepLifetime {
		ls.swept = now
		for owner := range ls.ofOwner {
			ls.trimLocked(owner, maxLinks, now)
		}
	}
	ls.trimLocked(c.owner(), maxLinks-1, now)
	ls.unused[hash], ls.ofOwner[c.owner()] = c, append(ls.ofOwner[c.owner()], hash)
	return Link{secret, c.expires.UTC().Truncate(time.Millisecond)}
}

// trimLocked forgets an owner's spent links, and all but the latest keep of the others.
func (ls *links) trimLocked(owner string, keep int, now time.Time) {
	var kept []linkHash
	for _, hash := range slices.Backward(ls.ofOwner[owner]) {
		if len(kept) < keep && now.Before(ls.unused[hash].expires) {
			kept = slices.Insert(kept, 0, hash)
		} else {
			delete(ls.unused, hash)
		}
	}
	if ls.ofOwner[owner] = kept; len(kept) == 0 {
		delete(ls.ofOwner, owner)
	}
}

func (ls *links) find(secret string, spend bool, now time.Time) (claim, bool) {
	hash := sha256.Sum256([]byte(secret))
	ls.mu.Lock()
	defer ls.mu.Unlock()
	c := ls.unused[hash]
	if spend {
		delete(ls.unused, hash)
	}
	return c, now.Before(c.expires)
}

// NewLink returns a link that signs a browser in as the holder of a token, and leads to a path.
func (s *Service) NewLink(holder auth.Principal, next string) (Link, error) {
	holder, err := s.config.Tokens.Current(holder) // a machine has no token of its own
	if err != nil {
		return Link{}, err
	}
	return s.links.add(claim{next: next, holder: holder}, time.Now()), nil
}

// LinkAfter returns the link by which a browser that Finish has let in gets the console's key.
func (s *Service) LinkAfter(a Arrival) Link {
	return s.links.add(claim{next: a.Next, user: a.User}, time.Now())
}

// Clash is a link that would replace another's sign-in.
type Clash struct {
	// Present is who the browser is signed in as, and Linked who it would be.
	Present, Linked auth.Principal
}

// Clashes returns nil if a link can be used without asking. It does not spend the link.
func (s *Service) Clashes(b Browser, secret string) *Clash {
	c, ok := s.claimOf(secret, false)
	if !ok {
		return nil
	}
	for _, session := range slices.Concat(b.Console, b.URLs) {
		present := s.holderOf(session)
		// Another token of one user counts as another's: an admin may have made it, and it may do less.
		if present.TokenID != c.holder.TokenID && (present.UserID != c.user.ID || !s.config.Grants.OfMember(session)) {
			c.holder.Email = cmp.Or(c.holder.Email, c.user.Email)
			return &Clash{Present: present, Linked: c.holder}
		}
	}
	return nil
}

func (s *Service) claimOf(secret string, spend bool) (_ claim, ok bool) {
	c, ok := s.links.find(secret, spend, time.Now())
	if !ok || c.user.ID != "" {
		return c, ok
	}
	var err error
	c.holder, err = s.config.Tokens.Current(c.holder)
	return c, err == nil
}

// EnterWithLink spends a link, and returns the path that it leads to.
func (s *Service) EnterWithLink(ctx context.Context, b Browser, secret string) (a Admission, next string, err error) {
	c, ok := s.claimOf(secret, true)
	switch {
	case !ok:
		err = ErrLinkSpent
	case c.user.ID != "": // Finish has audited it
		a, err = s.enterAsMember(ctx, b, c.user.ID)
		return a, c.next, err
	default:
		a, err = s.enter(ctx, b, []auth.Principal{c.holder})
	}
	s.auditEntry(b, c.holder, "link", err)
	return a, c.next, err
}
