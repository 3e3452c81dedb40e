package config

import (
	"fmt"
	"testing"
)

func TestResolvers(t *testing.T) {
	s := server(t, command(t, `resolver = ["10.0.0.2", "10.0.0.3:5353", "fd00::1"]`))
	if got := fmt.Sprint(s.Resolvers); got != "[10.0.0.2:53 10.0.0.3:5353 [fd00::1]:53]" {
		t.Errorf("got %s", got)
	}
	_, err := Server(command(t, "\nresolver = 'dns.example.com'"))
	wantError(t, err, "line 2", `"dns.example.com"`, "like 10.0.0.2")
}
