package network

import "log/slog"

// quota caps how many of one thing a machine has at a time, so that no guest
// can use up the server's descriptors.
type quota struct {
	what  string
	taken chan struct{}
}

func newQuota(what string, limit int) *quota {
	return &quota{what: what, taken: make(chan struct{}, limit)}
}

func (q *quota) release()  { <-q.taken }
func (q *quota) used() int { return len(q.taken) }

// take reports whether q had room, which the caller then releases.
func (g *Gateway) take(q *quota) bool {
	if offer(q.taken, struct{}{}) {
		return true
	}
	g.log(slog.LevelWarn, "machine is at a network limit", "of", q.what, "limit", cap(q.taken))
	return false
}
