package sprites

import (
	"slices"
	"testing"
)

func TestEveryRouteHasAPlace(t *testing.T) {
	var a api
	for _, r := range slices.Concat(a.publicRoutes(), a.privateRoutes()) {
		if placeOf(r) == nil {
			t.Errorf("no node of a cluster is meant to serve %s %s; add it to places", r.method, r.path)
		}
	}
	if placeOf(route{method: "PUT", path: "/v1/images/{name}/tags"}) != nil {
		t.Error("a route that nobody has thought about has a place")
	}
}
