package login

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/roostvm/roost/internal/fault"
)

const (
	// Anyone can start a terminal's login, so their number is bounded.
	maxPending         = 4096
	maxPendingOfSource = 16
	maxWrongCodes      = 10 // by one user, in a stepLifetime

	// codeLetters spell no words, and none looks like another.
	codeLetters = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength  = 8
)

// Request is a terminal's wish for a token.
type Request struct {
	// Code is what the terminal shows, and its user types into the browser.
	Code string
	// Device and Org are the terminal's own words. Org may be "".
	Device, Org      string
	Source           netip.Addr
	Started, Expires time.Time
}

// verdict is a user's answer to a Request. Its org is "" for a refusal.
type verdict struct{ userID, org string }

type waiting struct {
	Request
	verdict *verdict
}

type misses struct {
	count int
	until time.Time
}

// pending holds the logins that wait for a browser.
type pending struct {
	mu       sync.Mutex
	bySecret map[[sha256.Size]byte]*waiting
	missed   map[string]misses // by user
}

func newPending() *pending {
	return &pending{bySecret: map[[sha256.Size]byte]*waiting{}, missed: map[string]misses{}}
}

// network is what one party is taken to control.
func network(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64)) // the length fits
	return prefix
}

func newCode() string {
	var code []byte
	for b := make([]byte, 1); len(code) < codeLength; {
		if rand.Read(b); int(b[0]) < 256-256%len(codeLetters) {
			code = append(code, codeLetters[int(b[0])%len(codeLetters)])
		}
	}
	return string(code[:codeLength/2]) + "-" + string(code[codeLength/2:])
}

// plainCode drops what people may vary in typing a code.
func plainCode(typed string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, typed)
}

// add completes r. The secret is the terminal's, and collects the verdict.
func (p *pending) add(r Request) (_ Request, secret string, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, ofSource := time.Now(), 0
	r.Code, r.Started, r.Expires = newCode(), now, now.Add(stepLifetime)
	for key, w := range p.bySecret {
		switch {
		case now.After(w.Expires):
			delete(p.bySecret, key)
		case w.Code == r.Code:
			return Request{}, "", fault.New(fault.Unavailable, "the login drew a code that is in use; try again")
		case network(w.Source) == network(r.Source):
			ofSource++
		}
	}
	if ofSource >= maxPendingOfSource || len(p.bySecret) >= maxPending {
		return Request{}, "", fault.New(fault.OverLimit,
			"too many logins are waiting for a browser; finish one, try again in %.0f minutes, or use: roost login --with-token", stepLifetime.Minutes())
	}
	secret = rand.Text()
	p.bySecret[sha256.Sum256([]byte(secret))] = &waiting{Request: r}
	return r, secret, nil
}

// answer returns the undecided request that has a code, and gives it the verdict
// unless that is nil.
func (p *pending) answer(userID, typed string, v *verdict) (Request, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.missed, func(_ string, m misses) bool { return now.After(m.until) })
	if p.missed[userID].count >= maxWrongCodes {
		return Request{}, fault.New(fault.OverLimit, "That is too many wrong codes. Try again in %.0f minutes.", stepLifetime.Minutes())
	}
	if code := plainCode(typed); len(code) == codeLength {
		code = code[:codeLength/2] + "-" + code[codeLength/2:]
		for _, w := range p.bySecret {
			if w.Code == code && w.verdict == nil && !now.After(w.Expires) {
				w.verdict = v
				return w.Request, nil
			}
		}
	}
	p.missed[userID] = misses{p.missed[userID].count + 1, now.Add(stepLifetime)}
	return Request{}, fault.New(fault.NotFound, "No login is waiting with that code. Check it, or run roost login again for a new one.")
}

// collect returns a request, with its verdict if it has one. It does so only once.
func (p *pending) collect(secret string) (waiting, error) {
	key := sha256.Sum256([]byte(secret))
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.bySecret[key]
	if w == nil || time.Now().After(w.Expires) {
		return waiting{}, fault.New(fault.Gone, "the code has expired or was used, or the server has restarted; run roost login again")
	}
	if w.verdict != nil {
		delete(p.bySecret, key)
	}
	return *w, nil
}
