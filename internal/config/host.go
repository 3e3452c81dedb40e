package config

import (
	"net"
	"net/netip"
	"strings"
)

// foldHost gives HOST or HOST:PORT one spelling: in lower case, and without a dot
// at the end of the name.
func foldHost(text string) string {
	host, port, err := net.SplitHostPort(text)
	switch {
	case strings.ContainsRune(text, '%'): // an IPv6 zone names an interface, in which case counts
		return text
	case err != nil:
		return strings.ToLower(strings.TrimSuffix(text, "."))
	}
	if len(host) > 1 { // no name at all would mean every address
		host = strings.TrimSuffix(host, ".")
	}
	return net.JoinHostPort(strings.ToLower(host), port)
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host) // a name gives the zero address
	return addr.IsLoopback() || foldHost(host) == "localhost"
}
