//go:build soak

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakClusterSignsOnUnderEachLeader(t *testing.T) {
	t.Parallel()
	const email, providerAddr = "web@example.com", "127.0.0.1:14001"
	provider, err := mockoidc.NewServer(nil)
	must(t, err)
	secret := filepath.Join(t.TempDir(), "oidc.secret")
	must(t, os.WriteFile(secret, []byte(provider.ClientSecret), 0o600))
	api := roosttest.NodeOptions{Args: []string{"--role", "api"}}
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Isolation: "gvisor", Nodes: []roosttest.NodeOptions{api, api, api}, Args: []string{
		"--oidc-issuer", "http://" + providerAddr + mockoidc.IssuerBase, "--oidc-client-id", provider.ClientID, "--oidc-client-secret-file", secret,
	}})
	// Each node finds the one provider on its own loopback.
	var sites []ssoSite
	for i, n := range c.Nodes {
		s := siteOnNode(t, n)
		if listener := s.net.Listen(providerAddr); i == 0 {
			must(t, provider.Start(listener, nil))
			defer provider.Server.Close()
		} else {
			go func() { _ = provider.Server.Serve(listener) }() // until the Close
		}
		sites = append(sites, ssoSite{site: s, provider: provider, own: strings.Replace(s.URL, "127.0.0.1", "localhost", 1)})
	}
	sites[0].invite(email, "default")

	// leader returns the indexes of the node that leads and of one that does not.
	leader := func(asked ssoSite, gone int) (leads, follows int) {
		await(t, "a leader", func() bool {
			nodes, err := asked.Client.Nodes(asked.ctx())
			must(t, err)
			leads = slices.IndexFunc(nodes, func(n client.Node) bool { return n.Leader })
			return leads >= 0 && leads != gone
		})
		return leads, slices.IndexFunc([]int{0, 1, 2}, func(i int) bool { return i != leads && i != gone })
	}
	signOn := func(s ssoSite) visitor {
		v := s.browser()
		s.signOn(v, s.own+"/.roost/sign-in", email, http.StatusOK).has(email)
		return v
	}

	first, follows := leader(sites[0], -1)
	s := sites[follows]
	before := signOn(s)
	must(t, c.Nodes[first].Stop())
	_, follows = leader(s, first)
	before.get(s.own+"/.roost/sign-in", http.StatusOK).has(email)
	signOn(sites[follows])
	must(t, c.Nodes[first].Start())
}
