package config

import (
	"fmt"
	"net/netip"

	"github.com/spf13/pflag"
)

func addResolverFlag(flags *pflag.FlagSet) {
	flags.Var(newValue("addresses", "", parseResolvers), "resolver", "name servers for machines, with commas between (default: the host's)")
}

func parseResolvers(text string) ([]netip.AddrPort, error) {
	var servers []netip.AddrPort
	for _, item := range listItems(text) {
		server, err := netip.ParseAddrPort(item)
		if addr, notAddr := netip.ParseAddr(item); notAddr == nil {
			server, err = netip.AddrPortFrom(addr, 53), nil
		}
		if err != nil || server.Port() == 0 {
			return nil, fmt.Errorf("%q is not a name server's address; write it like 10.0.0.2 or 10.0.0.2:5353", item)
		}
		servers = append(servers, server)
	}
	return servers, nil
}
