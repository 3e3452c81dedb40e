package config

import "testing"

func TestAJoiningNodeGetsThePortOfTheAPIButNotItsAddress(t *testing.T) {
	for listen, want := range map[string]string{"192.0.2.7:8800": "127.0.0.1:8800", "[::]:8800": "127.0.0.1:8800", "127.0.0.1:0": ""} {
		if got := server(t, command(t, "", "--listen", listen)).Common()["listen"]; got != want {
			t.Errorf("%s: got %q, want %q", listen, got, want)
		}
	}
}
