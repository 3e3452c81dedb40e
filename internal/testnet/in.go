package testnet

import "net/netip"

// In is New for a server whose namespace exists, and outlasts the test.
func In(t T, namespace string) *Net {
	return &Net{t: t, dir: t.TempDir(), server: namespace, hosts: map[netip.Addr]string{}}
}
