//go:build soak

package e2e

import (
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/wire"
)

func TestSoakClusterSharesItsCertificates(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pebble.pem")
	pebbleAPI := writeCertificate(t, file)
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{
		Isolation: "gvisor", Args: []string{"--domain", urlDomain, "--acme-ca", pebbleDirectory}, Env: []string{"SSL_CERT_FILE=" + file},
		Nodes: []roosttest.NodeOptions{{Args: []string{"--role", "api"}}, {Args: []string{"--role", "api"}}, {Args: []string{"--role", "worker"}}},
	})
	// The authority sends every challenge to the first node, and the second can order from it too.
	first, second := siteOnNode(t, c.Nodes[0]), siteOnNode(t, c.Nodes[1])
	startPebble(t, first.net, file)
	orders := second.net.Listen("127.0.0.1:14000")
	go func() {
		for {
			conn, err := orders.Accept()
			if err != nil {
				return
			}
			if authority, err := first.net.DialContext(t.Context(), "tcp", "127.0.0.1:14000"); err == nil {
				go wire.Splice(conn.(*net.TCPConn), authority.(*net.TCPConn))
			}
		}
	}()
	trust := trusting([]byte(first.visitor(t, pebbleAPI).get(pebbleRoot, http.StatusOK).text()))

	web := first.create("web")
	web.runWebApp(8080)
	if address := web.info().URL; address != "https://web."+urlDomain {
		t.Errorf("the worker gives the URL %s", address)
	}
	serials := map[string]bool{}
	for _, s := range []*site{second, first} {
		owner := s.visitor(t, trust).withToken(s.Token).with("X-Forwarded-For", "203.0.113.9")
		response, err := owner.client.Do(owner.request(http.MethodGet, "https://8080-web."+urlDomain, nil))
		must(t, err)
		response.Body.Close()
		serials[response.TLS.PeerCertificates[0].SerialNumber.String()] = true
		if h := owner.see("https://8080-web." + urlDomain).Headers; h["X-Forwarded-Proto"] != "https" || h["X-Forwarded-For"] != "127.0.0.1" {
			t.Errorf("the app saw %v", h)
		}
	}
	if len(serials) != 1 {
		t.Errorf("the nodes have %d certificates for one name", len(serials))
	}
}
