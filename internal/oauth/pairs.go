package oauth

import (
	"slices"
	"time"
)

const (
	// retryGrace is how long a refresh token works after a later one has shown up.
	retryGrace = time.Minute
	// maxPairs bounds a grant. Each of a client's calls may refresh at the same moment.
	maxPairs = 64
)

// pair is an access token and the refresh token that came with it. It is stored as JSON,
// with times in milliseconds.
type pair struct {
	AccessHash  string `json:"access"`
	RefreshHash string `json:"refresh"`
	// AccessEnds is when the access token expires.
	AccessEnds int64 `json:"access_ends"`
	// Generation is the same for the answers to refreshes that raced or were repeated.
	Generation int `json:"generation"`
	// RefreshEnds is 0 until the client is seen to have a later pair.
	RefreshEnds int64 `json:"refresh_ends,omitempty"`
}

func (p pair) refreshes(now time.Time) bool {
	return p.RefreshEnds == 0 || now.UnixMilli() < p.RefreshEnds
}

// pairs are those of one grant, oldest first.
//
// A refresh token is not spent by its use, since the answer may be lost. It is spent
// when what it gave is used. Two holders thus cannot go on side by side: sooner or later
// one shows a spent token.
type pairs []pair

func (all pairs) retire(now time.Time, match func(pair) bool) {
	for i, p := range all {
		if p.RefreshEnds == 0 && match(p) {
			all[i].RefreshEnds = now.Add(retryGrace).UnixMilli()
		}
	}
}

// access reports whether an access token is known and in force. Its use spares the others
// of its generation, since after a race a client may have saved any of them.
func (all pairs) access(tokenHash string, now time.Time) bool {
	i := slices.IndexFunc(all, func(p pair) bool { return p.AccessHash == tokenHash })
	if i < 0 {
		return false
	}
	all.retire(now, func(p pair) bool { return p.Generation < all[i].Generation })
	return now.UnixMilli() < all[i].AccessEnds
}

// refresh returns the pairs as they are once a refresh token has given next, or false
// if that token is spent.
func (all pairs) refresh(tokenHash string, next pair, now time.Time) (pairs, bool) {
	i := slices.IndexFunc(all, func(p pair) bool { return p.RefreshHash == tokenHash })
	if i < 0 || !all[i].refreshes(now) {
		return nil, false
	}
	all, used := slices.Clone(all), all[i]
	isOther := func(p pair) bool { return p.RefreshHash != tokenHash }
	if used.RefreshEnds == 0 {
		all.retire(now, func(p pair) bool { return p.Generation <= used.Generation && isOther(p) })
	}
	// The answer to a straggler must not be born spent.
	next.Generation = max(used.Generation+1, all[len(all)-1].Generation)
	all = slices.DeleteFunc(all, func(p pair) bool { return !p.refreshes(now) && now.UnixMilli() >= p.AccessEnds })
	if len(all) >= maxPairs {
		oldest := slices.IndexFunc(all, isOther)
		all = slices.Delete(all, oldest, oldest+1)
	}
	return append(all, next), true
}
