package egress

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

const (
	// addressLife is how long an answer vouches for an address. Programs keep
	// addresses far beyond their TTL, but in the end an address passes to a stranger.
	addressLife        = time.Hour
	maxAddresses       = 1024
	maxNamesPerAddress = 8
)

// binding says that a name resolved to an address.
type binding struct {
	Name string    `json:"name"`
	At   time.Time `json:"at"`
}

// addressBook has the names that each address came from, the latest first. A list
// in it is replaced and never changed, so copies may share it.
type addressBook map[netip.Addr][]binding

// learn reports whether the name is new for the address.
func (b addressBook) learn(addr netip.Addr, name string, now time.Time) bool {
	if _, known := b[addr]; !known && len(b) >= maxAddresses {
		oldestFirst := slices.SortedFunc(maps.Keys(b), func(x, y netip.Addr) int { return b[x][0].At.Compare(b[y][0].At) })
		for _, old := range oldestFirst[:maxAddresses/8] {
			delete(b, old)
		}
	}
	before := b[addr]
	others := slices.DeleteFunc(slices.Clone(before), func(known binding) bool { return known.Name == name })
	b[addr] = append([]binding{{name, now}}, others[:min(len(others), maxNamesPerAddress-1)]...)
	return len(others) == len(before)
}

// names returns those that vouch for an address, and those that no longer do.
func (b addressBook) names(addr netip.Addr, now time.Time) (fresh, stale []string) {
	for _, known := range b[addr] {
		if now.Sub(known.At) < addressLife {
			fresh = append(fresh, known.Name)
		} else {
			stale = append(stale, known.Name)
		}
	}
	return fresh, stale
}
