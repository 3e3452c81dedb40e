package egress

import (
	"cmp"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// maxRecords bounds what was reached, and apart from that what was refused, so
// that a flood of either does not push out the other.
const maxRecords = 500

// The protocols of a Record.
const (
	TCP = "tcp"
	UDP = "udp"
	DNS = "dns"
)

// Destination is what one Record counts.
type Destination struct {
	// Host is a name, or an address that came from none. It is printable ASCII.
	Host     string `json:"host"`
	Port     uint16 `json:"port,omitzero"`
	Protocol string `json:"protocol"`
	Reason   Reason `json:"reason,omitzero"`
}

// Record counts the connections, flows or queries with one destination and outcome.
type Record struct {
	Destination
	// Address is the latest one that was dialled.
	Address  netip.Addr `json:"address,omitzero"`
	Count    int64      `json:"count"`
	Sent     int64      `json:"sent,omitzero"`
	Received int64      `json:"received,omitzero"`
	First    time.Time  `json:"first"`
	Last     time.Time  `json:"last"`
}

// Report is a machine's records, the latest first.
type Report struct {
	Records []Record `json:"records"`
	// Dropped counts the records that have made room for later ones.
	Dropped int64 `json:"dropped,omitzero"`
}

// entry is a Record whose bytes are counted without a lock.
type entry struct {
	Record
	sent, received atomic.Int64
}

type ledger struct {
	reached, refused map[Destination]*entry
	dropped          int64
}

func newLedger(from Report) ledger {
	l := ledger{reached: map[Destination]*entry{}, refused: map[Destination]*entry{}, dropped: from.Dropped}
	for _, record := range from.Records {
		l.side(record.Destination)[record.Destination] = &entry{Record: record}
	}
	return l
}

func (l *ledger) side(d Destination) map[Destination]*entry {
	if d.Reason == "" {
		return l.reached
	}
	return l.refused
}

func (l *ledger) count(d Destination, addr netip.Addr, now time.Time) *entry {
	side := l.side(d)
	e := side[d]
	if e == nil {
		if len(side) >= maxRecords {
			l.dropOldest(side)
		}
		e = &entry{Record: Record{Destination: d, First: now}}
		side[d] = e
	}
	e.Count++
	e.Address, e.Last = addr, now
	return e
}

func (l *ledger) dropOldest(side map[Destination]*entry) {
	var oldest *entry
	for _, e := range side {
		if oldest == nil || e.Last.Before(oldest.Last) {
			oldest = e
		}
	}
	delete(side, oldest.Destination)
	l.dropped++
}

func (l *ledger) report() Report {
	r := Report{Dropped: l.dropped}
	for _, side := range []map[Destination]*entry{l.reached, l.refused} {
		for _, e := range side {
			record := e.Record
			record.Sent += e.sent.Load()
			record.Received += e.received.Load()
			r.Records = append(r.Records, record)
		}
	}
	slices.SortFunc(r.Records, func(a, b Record) int { return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.Host, b.Host)) })
	return r
}
