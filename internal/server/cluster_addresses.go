package server

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

const (
	lookupTimeout  = 3 * time.Second
	lookupInterval = 30 * time.Second
)

// advertised is the host, and perhaps the port, that other nodes are told to dial.
func advertised(ctx context.Context, c config.Cluster) string {
	if c.Address != "" {
		return c.Address
	}
	if host, _, _ := net.SplitHostPort(c.Listen); host != "" && !net.ParseIP(host).IsUnspecified() {
		return host
	}
	for _, host := range store.Hosts(c.Database) {
		// This sends nothing, and only asks the kernel for a route.
		if conn, err := (&net.Dialer{Timeout: lookupTimeout}).DialContext(ctx, "udp", net.JoinHostPort(host, "5432")); err == nil {
			conn.Close()
			if ip := conn.LocalAddr().(*net.UDPAddr).IP; ip.IsGlobalUnicast() {
				return ip.String()
			}
		}
	}
	if own := interfaceAddresses(); len(own) > 0 { // the database is on this host
		return own[0].String()
	}
	return "127.0.0.1"
}

func interfaceAddresses() (own []netip.Addr) {
	all, _ := net.InterfaceAddrs() // the next report asks again
	for _, a := range all {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

// ownAddresses include the advertised one, which NAT may lead to the host.
func (n *node) ownAddresses() []netip.Addr {
	own := interfaceAddresses()
	if resolved := n.advertised.Load(); resolved != nil {
		own = append(own, *resolved...)
	}
	slices.SortFunc(own, netip.Addr.Compare)
	return slices.Compact(own)
}

// protectCluster keeps guests from every node, the database and the object store.
func (n *node) protectCluster(ctx context.Context, s config.Settings) {
	var (
		mu       sync.Mutex
		services = map[string][]netip.Addr{} // a name that fails to resolve keeps what it had
	)
	protect := func(nodes []cluster.Node) {
		mu.Lock()
		defer mu.Unlock()
		var all []netip.Addr
		for _, addrs := range services {
			all = append(all, addrs...)
		}
		for _, node := range nodes {
			all = append(all, node.Addresses...)
			if at, err := netip.ParseAddrPort(node.Address); err == nil { // known before its first report
				all = append(all, at.Addr())
			}
		}
		n.network.Protect(all)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	lookUp := func() {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		self, _, _ := net.SplitHostPort(n.cluster.Self().Address)
		if addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", self); err == nil {
			for i, addr := range addrs {
				addrs[i] = addr.Unmap()
			}
			n.advertised.Store(&addrs)
		}
		for name, addrs := range serviceAddresses(ctx, s) {
			mu.Lock()
			services[name] = addrs
			mu.Unlock()
		}
	}
	lookUp()
	n.cluster.OnRefresh(protect)
	var looking sync.WaitGroup
	looking.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(lookupInterval):
				lookUp()
			}
		}
	})
	n.stopProtecting = func() {
		cancel()
		looking.Wait()
	}
}

// serviceAddresses leaves out the names that do not resolve now.
func serviceAddresses(ctx context.Context, s config.Settings) map[string][]netip.Addr {
	found := map[string][]netip.Addr{}
	for _, host := range store.Hosts(s.Cluster.Database) {
		if addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host); err == nil {
			found[host] = addrs
		}
	}
	if bucket, err := objects.Open(s.Backup.ObjectStore); err == nil {
		defer bucket.Close()
		if addrs, err := bucket.Addresses(ctx); err == nil {
			found[bucket.String()] = addrs
		}
	}
	return found
}
