package system

import (
	"encoding/pem"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func wantFiles(t *testing.T, root string, err error, files map[string]string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, _ := os.ReadFile(filepath.Join(root, name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestIdentityReplacesOnlyItsOwnHostsLine(t *testing.T) {
	root := t.TempDir()
	err := errors.Join(
		put(root+"/etc/hosts", "10.1.1.1 db", 0o644),
		writeIdentity(root, wire.Prepare{Hostname: "source"}),
		writeIdentity(root, wire.Prepare{Hostname: "copy", MachineID: "ab", Network: wire.Network{Gateway: netip.MustParseAddr("10.0.0.1")}}),
	)
	wantFiles(t, root, err, map[string]string{
		"etc/hosts":       "10.1.1.1 db\n127.0.1.1\tcopy\t" + hostsMark + "\n",
		"etc/hostname":    "copy\n",
		"etc/machine-id":  "ab\n",
		"etc/resolv.conf": "nameserver 10.0.0.1\n",
	})
}

func TestTrustReplacesEarlierAuthorities(t *testing.T) {
	cert := func(s string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(s)}))
	}
	public, a, b := cert("public"), cert("a"), cert("b")
	root := t.TempDir()
	err := errors.Join(put(filepath.Join(root, systemBundle), public, 0o644), trust(root, authorities{host: a + b}), trust(root, authorities{host: a + b}))
	wantFiles(t, root, err, map[string]string{systemBundle: public + a + b, extraBundle: a + b, localAuthorities + "/roost-2.crt": b})
	wantFiles(t, root, trust(root, authorities{host: b}), map[string]string{
		systemBundle: public + b, extraBundle: b, localAuthorities + "/roost-1.crt": b, localAuthorities + "/roost-2.crt": "",
	})
	wantFiles(t, root, trust(root, authorities{}), map[string]string{systemBundle: public, extraBundle: ""})
}
