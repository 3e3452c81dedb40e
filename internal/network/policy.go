package network

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/roostvm/roost/internal/fault"
)

// errRefused marks a destination that the policy does not permit.
var errRefused = errors.New("refused")

// ranges is a set of addresses.
type ranges []netip.Prefix

var (
	// unreachable is what no setting opens.
	unreachable = append(parseRanges(
		"0.0.0.0/8", "::/96", // unspecified, ::1 and the obsolete IPv4-compatible form
		"127.0.0.0/8",
		"224.0.0.0/4", "ff00::/8", "255.255.255.255/32",
	), GuestPrefix.Masked())

	// private opens to any allowed range.
	private = parseRanges(
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
		"100.64.0.0/10",               // carrier-grade NAT
		"169.254.0.0/16", "fe80::/10", // link-local
		"fc00::/7", "fec0::/10", // unique-local and its forerunner
		"64:ff9b:1::/48", // a site's own NAT64, whose layout only the site knows
	)

	// metadata holds the services that give out a cloud host's credentials.
	metadata = parseRanges(
		"169.254.169.254/32",                                                             // most clouds
		"169.254.170.2/32", "169.254.170.23/32", "fd00:ec2::254/128", "fd00:ec2::23/128", // AWS
		"fd20:ce::254/128",   // Google
		"168.63.129.16/32",   // Azure
		"100.100.100.200/32", // Alibaba
		"169.254.0.23/32",    // Tencent
		"192.0.0.192/32",     // Oracle
	)

	// wrappers hold an IPv4 address in their last four bytes: the mapped form and
	// the well-known NAT64 prefix.
	wrappers = parseRanges("::ffff:0:0/96", "64:ff9b::/96")
)

func parseRanges(prefixes ...string) ranges {
	parsed := make(ranges, len(prefixes))
	for i, prefix := range prefixes {
		parsed[i] = netip.MustParsePrefix(prefix)
	}
	return parsed
}

func (r ranges) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (r ranges) cover(inner netip.Prefix) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Bits() <= inner.Bits() && p.Contains(inner.Addr()) })
}

// policy decides which addresses a guest may reach.
type policy struct {
	allow, refuse ranges
	isHost        func(netip.Addr) (bool, error)
	// cluster is refused as refuse is, and may be nil.
	cluster atomic.Pointer[map[netip.Addr]bool]
}

// Protect refuses addresses as those in Config.Refuse are, in place of the last call's.
func (n *Network) Protect(addrs []netip.Addr) {
	set := make(map[netip.Addr]bool, len(addrs))
	for _, addr := range addrs {
		set[unwrap(addr)] = true
	}
	n.policy.cluster.Store(&set)
}

func (p *policy) protects(addr netip.Addr) bool {
	set := p.cluster.Load()
	return p.refuse.contain(addr) || set != nil && (*set)[addr]
}

func newPolicy(allow, refuse []netip.Prefix, isHost func(netip.Addr) (bool, error)) (*policy, error) {
	if slices.ContainsFunc(slices.Concat(allow, refuse), func(p netip.Prefix) bool { return !p.IsValid() }) {
		return nil, fault.New(fault.Invalid, "an address range is not valid; write it like 10.1.0.0/16")
	}
	p := &policy{allow: unwrapRanges(allow), refuse: unwrapRanges(refuse), isHost: isHost}
	for _, prefix := range p.allow {
		if unreachable.cover(prefix) {
			return nil, fault.New(fault.Invalid,
				"cannot allow %s: machines never reach loopback, unspecified or multicast addresses, or their own link; "+
					"have the service listen on another address and allow that one", prefix)
		}
	}
	return p, nil
}

// decide returns nil if a guest may reach addr. No egress policy opens what
// it refuses. It sends no packet.
func (p *policy) decide(addr netip.Addr) error {
	addr = unwrap(addr)
	switch {
	case !addr.IsValid() || unreachable.contain(addr):
		return fmt.Errorf("%w: no machine can reach %s", errRefused, addr)
	case slices.Contains(p.allow, netip.PrefixFrom(addr, addr.BitLen())):
		return nil
	case metadata.contain(addr):
		return fmt.Errorf("%w: %s is a cloud's metadata address", errRefused, addr)
	case p.protects(addr):
		return fmt.Errorf("%w: %s is a protected address", errRefused, addr)
	case private.contain(addr) && !p.allow.contain(addr):
		return fmt.Errorf("%w: %s is a private address", errRefused, addr)
	}
	own, err := p.isHost(addr)
	if own {
		return fmt.Errorf("%w: %s is an address of the host", errRefused, addr)
	}
	return err
}

// unwrap returns the address that a packet for addr ends up at. It drops the
// zone, with which an address would match no prefix.
func unwrap(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("")
	if !wrappers.contain(addr) {
		return addr
	}
	bytes := addr.As16()
	return netip.AddrFrom4([4]byte(bytes[12:]))
}

func unwrapRanges(prefixes []netip.Prefix) ranges {
	unwrapped := make(ranges, len(prefixes))
	for i, prefix := range prefixes {
		if wrappers.cover(prefix) {
			prefix = netip.PrefixFrom(unwrap(prefix.Addr()), prefix.Bits()-96)
		}
		unwrapped[i] = prefix.Masked()
	}
	return unwrapped
}
