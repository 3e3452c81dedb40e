package journal

import (
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// Of the entries that cost their sender nothing, foldBurst like ones are kept
// whole, and then one each foldPeriod. One more each foldPeriod counts the rest.
const (
	foldBurst  = 100
	foldPeriod = time.Minute
)

// likeness is what the entries of a run share. It has nothing that a sender can vary
// freely, and noise in one operation hides no other.
type likeness struct {
	org, operation string
	actor          Actor
	outcome        Outcome
	// connector and effect keep a push or a deletion from hiding among calls to a model.
	connector, effect string
}

// effectOf has few results, since a guest chooses the method.
func effectOf(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead:
		return "read"
	case http.MethodDelete:
		return "delete"
	}
	return "write"
}

type fold struct {
	allowance *rate.Limiter
	last      Entry // with the Count of all that were absorbed
}

type folds map[likeness]*fold

// absorb reports whether e has been counted, in place of being kept.
func (all folds) absorb(e Entry, now time.Time) bool {
	like := likeness{org: e.Org, operation: e.Operation, actor: e.Actor, outcome: e.Outcome}
	if e.Via == ViaConnector {
		like.connector, like.effect = e.Target, effectOf(e.Detail["method"])
	}
	switch a := e.Actor; {
	case a.Machine != "":
	case a.TokenID == "" && a.Token == "" && a.UserID == "":
		like.actor = Actor{} // a stranger may claim any address
	case e.Outcome != Refused:
		return false
	}
	f := all[like]
	if f == nil {
		f = &fold{allowance: rate.NewLimiter(rate.Every(foldPeriod), foldBurst)}
		all[like] = f
	}
	if f.allowance.AllowN(now, 1) {
		return false
	}
	e.Count += f.last.Count
	f.last = e
	return true
}

// release returns an entry for each run, and forgets the senders that are quiet.
func (all folds) release(now time.Time) (entries []Entry) {
	for like, f := range all {
		if f.last.Count > 0 {
			entries, f.last = append(entries, f.last), Entry{}
		} else if f.allowance.TokensAt(now) >= foldBurst {
			delete(all, like)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries
}
