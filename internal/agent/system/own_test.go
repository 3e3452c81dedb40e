package system

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/agent/rootfs"
	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

// exported returns the files and links that an image would get from root, but for
// those in /run, which is a mount in a guest.
func exported(t *testing.T, root string) map[string]string {
	t.Helper()
	var buf bytes.Buffer
	tree, w := rootfs.Root(root).Without(OwnFiles(rootfs.Root(root))), tar.NewWriter(&buf)
	sources, matchErr := subtree.Match(tree, []string{"/"})
	packer, err := subtree.NewPacker(w, tree, []string{"run"})
	if err := errors.Join(matchErr, err, packer.Pack(sources[0]), w.Close()); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for r := tar.NewReader(&buf); ; {
		h, err := r.Next()
		if err != nil {
			return files
		}
		if data, _ := io.ReadAll(r); h.Typeflag != tar.TypeDir {
			files[strings.TrimPrefix(h.Name, subtree.Within)] = string(data) + h.Linkname
		}
	}
}

func TestAnImageGetsNothingThatABootWrote(t *testing.T) {
	cert := func(s string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(s)}))
	}
	public, extra, native := cert("public"), cert("extra"), cert("native")
	for name, image := range map[string]map[string]string{
		"empty":             {},
		"with its own":      {systemBundle: public, "etc/hosts": "10.1.1.1 db\n", "usr/local/bin/sprite-env": "mine", ".sprite/services/web": "x"},
		"trusts one before": {systemBundle: native + public},
		"installs one":      {systemBundle: public + extra, "usr/local/share/ca-certificates/corp/a.crt": extra},
		"Alpine":            {systemBundle: public, "etc/ssl/cert.pem": public, "etc/apk/world": ""},
		"Fedora":            {"etc/pki/tls/certs/ca-bundle.crt": public + native, "etc/pki/ca-trust/README": ""},
	} {
		root := t.TempDir()
		var err error
		for file, text := range image {
			err = errors.Join(err, put(root+"/"+file, text+" ", 0o644), os.WriteFile(root+"/"+file, []byte(text), 0o644))
		}
		for range 2 { // a later stage boots the disk again
			err = errors.Join(err, furnish(root), trust(root, authorities{host: extra + native}),
				writeIdentity(root, wire.Prepare{Hostname: "build", MachineID: "ab", Network: wire.Network{Gateway: netip.MustParseAddr("10.0.0.1")}}))
		}
		// As update-ca-certificates would.
		if err := errors.Join(err, addLink(root+"/etc/ssl/certs/roost-1.pem", "/"+localAuthorities+"/roost-1.crt"), addLink(root+"/etc/ssl/certs/1a2b.0", "roost-1.pem")); err != nil {
			t.Fatal(err)
		}
		if got := exported(t, root); !maps.Equal(got, image) {
			t.Errorf("%s: got %q, want %q", name, got, image)
		}
	}
}
