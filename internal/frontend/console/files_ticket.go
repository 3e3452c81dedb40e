package console

import (
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

const (
	ticketLifetime = 30 * time.Second
	// maxTickets bounds the unused ones of one token.
	maxTickets = 32
)

// ticket stands for a sign-in's key in one download. A browser saves a stream only if it
// has asked by a link, and a link can carry no header.
type ticket struct {
	key, token         string
	org, machine, file string
	folder             bool
	expires            time.Time
}

// tickets is ready for use as it is.
type tickets struct {
	mu       sync.Mutex
	bySecret map[string]ticket
}

func (ts *tickets) issue(t ticket) (secret string, err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now, held := time.Now(), 0
	maps.DeleteFunc(ts.bySecret, func(_ string, other ticket) bool { return now.After(other.expires) })
	for _, other := range ts.bySecret {
		if other.token == t.token {
			held++
		}
	}
	if held >= maxTickets {
		return "", fault.New(fault.OverLimit, "too many downloads have yet to begin; try again in half a minute")
	}
	if ts.bySecret == nil {
		ts.bySecret = map[string]ticket{}
	}
	secret, t.expires = rand.Text(), now.Add(ticketLifetime)
	ts.bySecret[secret] = t
	return secret, nil
}

func (ts *tickets) redeem(secret string) (ticket, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, ok := ts.bySecret[secret]
	delete(ts.bySecret, secret)
	return t, ok && !time.Now().After(t.expires)
}
