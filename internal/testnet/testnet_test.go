package testnet_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/testnet"
)

func TestServerReachesItsLoopbackAndTestHosts(t *testing.T) {
	n := testnet.New(t)
	client := n.HTTPClient()
	for address, source := range map[string]string{
		"127.0.0.1:7700":  "127.0.0.1",
		"198.51.100.7:80": testnet.ServerAddr,
		"198.51.100.7:81": testnet.ServerAddr,
		"10.1.2.3:80":     testnet.ServerAddr,
	} {
		listener := n.Listen(address)
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				host, _, _ := net.SplitHostPort(r.RemoteAddr)
				_, _ = io.WriteString(w, host)
			}))
		}()
		response, err := client.Get("http://" + address)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || string(got) != source {
			t.Errorf("%s saw the source %q (%v), want %s", address, got, err, source)
		}
	}
}

func TestNoOtherRouteAndNothingLeft(t *testing.T) {
	var path string
	t.Run("in use", func(t *testing.T) {
		n := testnet.New(t)
		path = n.Namespace()
		n.ListenPacket("198.51.100.7:53")
		var routes []netlink.Route
		err := n.Do(func() (err error) {
			routes, err = netlink.RouteList(nil, netlink.FAMILY_V4)
			return err
		})
		if err != nil || len(routes) != 1 || routes[0].Dst.String() != "198.51.100.7/32" {
			t.Errorf("the routes are %v (%v), want only the test host's", routes, err)
		}
	})
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("after the test, the namespace gives %v", err)
	}
}

// A link's own IPv6 address settles a second or two late. Chromium takes that for
// a change of network, and drops the requests that it has under way.
func TestALinkGetsNoAddressOfItsOwn(t *testing.T) {
	n := testnet.New(t)
	n.Listen("198.51.100.7:80")
	time.Sleep(2 * time.Second) // the kernel takes up to one to notice that a link is up
	addrs, err := namespace.Open(n.Namespace(), func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil || len(addrs) == 0 {
		t.Fatalf("the addresses are %v (%v)", addrs, err)
	}
	for _, addr := range addrs {
		if !addr.IP.IsLoopback() && addr.IP.String() != testnet.ServerAddr {
			t.Errorf("the server has the address %s", addr.IP)
		}
	}
}
