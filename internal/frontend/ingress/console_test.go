package ingress

import (
	"net/http"
	"strings"
	"testing"
)

func TestALinkHasTheAddressThatItsCallerCanReach(t *testing.T) {
	local := Site{Domain: "localhost", Port: 7700}
	for _, c := range []struct {
		site              Site
		host, proto, want string
	}{
		{local, "127.0.0.1:7700", "", "http://localhost:7700"},
		{local, "127.0.0.1:9000", "", "http://localhost:9000"}, // a tunnel
		{local, "[::1]:9000", "", "http://localhost:9000"},
		{local, "LOCALHOST:9000", "", "http://localhost:9000"},
		{local, "192.0.2.7:7700", "", "http://192.0.2.7:7700"},
		{local, "[2001:db8::1]:7700", "", "http://[2001:db8::1]:7700"},
		{local, "box.example.com", "https", "https://box.example.com"},
		{local, "", "", "http://localhost:7700"},
		{site, "127.0.0.1:7700", "", "https://roost.test"},
		{site, "roost.test:7700", "", "https://roost.test"},
	} {
		if got := c.site.ConsoleOrigin(&http.Request{Host: c.host, Header: http.Header{"X-Forwarded-Proto": {c.proto}}}); got != c.want {
			t.Errorf("from %q, with the domain %s: got %s, want %s", c.host, c.site.Domain, got, c.want)
		}
	}
}

func TestALongWayBackStaysInTheConsole(t *testing.T) {
	short := "/console/-/consent?request=abc"
	if long := short + strings.Repeat("c", maxNext); nextPath(short) != short || nextPath(long) != "/console" {
		t.Errorf("the ways back are %q and %q", nextPath(short), nextPath(long))
	}
}
