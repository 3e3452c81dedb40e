package cli

import (
	"fmt"
	"testing"
)

func TestParsePortMapping(t *testing.T) {
	for text, want := range map[string]string{
		"80":                "127.0.0.1:80 80",
		"8080:80":           "127.0.0.1:8080 80",
		"0:80":              "127.0.0.1:0 80",
		"localhost:8080:80": "127.0.0.1:8080 80",
		"0.0.0.0:8080:80":   "0.0.0.0:8080 80",
		"0.0.0.0::80":       "0.0.0.0:0 80",
		"[::1]:8080:65535":  "[::1]:8080 65535",
	} {
		if m, err := parsePortMapping(text); err != nil || fmt.Sprint(m.outside(), m.inner) != want {
			t.Errorf("%s: got %v %d, %v; want %s", text, m.outside(), m.inner, err, want)
		}
	}
	for _, text := range []string{"0", "65536", "-1", "+80", "http", "80:", ":80", "80:0", "0.0.0.0:80", ":8080:80", "web:8080:80", "80/udp", "1-9"} {
		if m, err := parsePortMapping(text); err == nil {
			t.Errorf("%s was taken for %v %d", text, m.outside(), m.inner)
		}
	}
}
