package ingress

import (
	"maps"
	"slices"
	"testing"
)

// A page that is added needs no credential, so it has to be named here, and in docs/urls.md.
func TestOnlyTheseAreOpenOnTheServersHost(t *testing.T) {
	want := []string{
		"GET /.roost/callback", "GET /.roost/login", "GET /.roost/sign-in",
		"POST /.roost/login", "POST /.roost/sign-in", "POST /.roost/sign-out", "POST /.roost/sso",
	}
	if got := slices.Sorted(maps.Keys((&Ingress{}).signInPages())); !slices.Equal(got, want) {
		t.Errorf("the open pages are %q", got)
	}
}
