package resolver

import (
	"bytes"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

const serverPort = 53

// watchedFile holds a file's parsed contents for as long as it is unchanged.
type watchedFile[T any] struct {
	path  string
	parse func([]byte) T

	mu     sync.Mutex
	info   os.FileInfo
	parsed T
}

// load treats a file that it cannot read as empty, as the C library does.
func (f *watchedFile[T]) load() T {
	info, err := os.Stat(f.path)
	if err != nil {
		return f.parse(nil)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.info != nil && os.SameFile(info, f.info) && info.ModTime().Equal(f.info.ModTime()) && info.Size() == f.info.Size() {
		return f.parsed
	}
	data, err := os.ReadFile(f.path)
	if err != nil {
		return f.parse(nil)
	}
	f.info, f.parsed = info, f.parse(data)
	return f.parsed
}

// parseServers returns the name servers of a resolv.conf. With none, the
// convention is to ask the loopback.
func parseServers(data []byte) []netip.AddrPort {
	var servers []netip.AddrPort
	if config, err := dns.ClientConfigFromReader(bytes.NewReader(data)); err == nil {
		for _, server := range config.Servers {
			if addr, err := netip.ParseAddr(server); err == nil {
				servers = append(servers, netip.AddrPortFrom(addr, serverPort))
			}
		}
	}
	if len(servers) == 0 {
		return []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), serverPort)}
	}
	return servers
}

// parseHosts returns the IPv4 addresses of a hosts file by canonical name. It
// leaves out the loopback, which in a guest is another machine's.
func parseHosts(data []byte) map[string][]netip.Addr {
	hosts := make(map[string][]netip.Addr)
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		addr, err := netip.ParseAddr(fields[0])
		if err != nil || !addr.Is4() || addr.IsLoopback() {
			continue
		}
		for _, name := range fields[1:] {
			name = dns.CanonicalName(name)
			hosts[name] = append(hosts[name], addr)
		}
	}
	return hosts
}
