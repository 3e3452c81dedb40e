package session

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// maxPlaces bounds the clients that a session remembers after they have gone.
const maxPlaces = 64

// place is where one client stands in a session. It outlives the client's
// connections, and the session's mutex guards it.
type place struct {
	client string
	// holder is the connected attachment, if there is one.
	holder *Attachment
	// held is set while the client is connected or expected back. Only then does
	// it hold the command up and count as attached to it.
	held   bool
	expiry *countdown
	acked  int64

	inputTaken, inputDone int64
	inputClosed           bool
}

// neededLocked is the offset of the oldest output that a client may still want.
func (s *session) neededLocked() int64 {
	needed := s.output.end
	for _, p := range s.places {
		if p.held {
			needed = min(needed, p.acked)
		}
	}
	return needed
}

func (s *session) heldLocked() bool {
	return slices.ContainsFunc(s.places, func(p *place) bool { return p.held })
}

func (s *session) attach(req wire.Attach) (*Attachment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var wanted int64
	if req.Offset != nil {
		wanted = *req.Offset
	}
	if wanted < 0 || wanted > s.output.end {
		return nil, errno.New(unix.EINVAL, "offset %d is outside the %d bytes that the command has written", wanted, s.output.end)
	}
	offset := max(wanted, s.output.start)

	p := s.placeLocked(req.Client)
	a := &Attachment{session: s, place: p, sent: offset, inputAcked: p.inputTaken}
	p.expiry.stop()
	p.holder, p.held, p.expiry, p.acked = a, true, nil, offset
	s.disconnected.stop()
	s.disconnected = nil
	s.news.Broadcast()
	s.room.Broadcast()
	a.info = wire.Attached{
		SessionInfo: s.describeLocked(),
		Offset:      offset, Dropped: offset - wanted, StderrOffset: s.output.stderrBefore(offset),
		InputOffset: p.inputTaken, InputClosed: p.inputClosed,
	}
	return a, nil
}

func (s *session) placeLocked(client string) *place {
	if i := slices.IndexFunc(s.places, func(p *place) bool { return p.client == client }); i >= 0 && client != "" {
		return s.places[i]
	}
	if i := slices.IndexFunc(s.places, func(p *place) bool { return !p.held }); i >= 0 && len(s.places) >= maxPlaces {
		s.places = slices.Delete(s.places, i, i+1)
	}
	p := &place{client: client}
	s.places = append(s.places, p)
	return p
}

// abandonLocked keeps a place for a client that vanished.
func (s *session) abandonLocked(p *place) {
	var expiry *countdown
	expiry = startCountdown(s.table.config.ReturnGrace, s.table.config.Linked, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if p.expiry == expiry {
			s.vacateLocked(p)
		}
	})
	p.holder, p.expiry = nil, expiry
	s.news.Broadcast()
}

// vacateLocked stops waiting for a client. If it was the last, a login is hung up on,
// and the limit after a disconnect starts.
func (s *session) vacateLocked(p *place) {
	p.expiry.stop()
	p.holder, p.held, p.expiry = nil, false, nil
	s.news.Broadcast()
	s.room.Broadcast()
	if s.login != nil && !s.ended && !s.heldLocked() {
		s.login = nil
		go s.hangUp()
	}
	if s.ended || s.disconnectLimit == 0 || s.heldLocked() {
		return
	}
	var limit *countdown
	limit = startCountdown(s.disconnectLimit, s.table.config.Linked, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.disconnected == limit {
			s.killLocked()
		}
	})
	s.disconnected = limit
}

// disown forgets every client and lets the command run on without one.
func (s *session) disown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnected.stop()
	s.disconnected, s.disconnectLimit = nil, 0
	if s.login != nil && !s.login.SFTP { // which has nothing to go on with
		s.login = nil
	}
	for _, p := range s.places {
		s.vacateLocked(p)
	}
	s.places = nil
}
