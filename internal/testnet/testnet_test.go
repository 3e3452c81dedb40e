package testnet_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/vishvananda/netlink"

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
