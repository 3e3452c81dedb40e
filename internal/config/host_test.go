package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestDomainsInAnyCaseAndWithADot(t *testing.T) {
	const file = `listen = "<localhost>:7700"
https_listen = "<edge.example.com>:443"
domain = "<machines.example.com>:8443"
acme_ca = "https://<ca.example.com>/Directory"
acme_email = "Dev@<example.com>"
oidc_issuer = "https://accounts.example.com"
oidc_client_id = "roost"
oidc_join = ["<example.com>=acme:member"]
`
	read := func(spell func(string) string, start, lineEnd string) Settings {
		parts := strings.FieldsFunc(file, func(r rune) bool { return r == '<' || r == '>' })
		for i := 1; i < len(parts); i += 2 {
			parts[i] = spell(parts[i])
		}
		s := server(t, command(t, start+strings.ReplaceAll(strings.Join(parts, ""), "\n", lineEnd)))
		s.Flags = nil // they keep what was typed
		return s
	}
	want := read(strings.ToLower, "", "\n")
	if d := want.Domain; want.Listen != "localhost:7700" || d.Name != "machines.example.com" || d.ACMECA != "https://ca.example.com/Directory" || d.ACMEEmail != "Dev@example.com" {
		t.Fatalf("the settings are %+v", want)
	}
	if got := read(func(name string) string { return strings.ToUpper(name) + "." }, "\ufeff", "\r\n"); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFoldingKeepsWhatAnAddressMeans(t *testing.T) {
	for _, address := range []string{":7700", ".:7700", "[::1]:7700", "[fe80::1%enP2]:7700"} {
		if got := foldHost(address); got != address {
			t.Errorf("%s became %s", address, got)
		}
	}
}
