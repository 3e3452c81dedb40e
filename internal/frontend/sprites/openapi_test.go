package sprites

import (
	"maps"
	"slices"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

func loadSpec(t *testing.T) *openapi3.T {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromFile("../../../docs/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if err := spec.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestOpenAPIDescribesExactlyTheRoutes(t *testing.T) {
	// Both maps say, for each route, whether it is public.
	served := map[string]bool{}
	var a api
	for _, r := range a.publicRoutes() {
		served[r.method+" "+r.path] = true
	}
	for _, r := range a.privateRoutes() {
		served[r.method+" "+r.path] = false
	}
	described := map[string]bool{}
	for path, item := range loadSpec(t).Paths.Map() {
		for method, operation := range item.Operations() {
			described[method+" "+path] = operation.Security != nil && len(*operation.Security) == 0
		}
	}

	for _, route := range slices.Sorted(maps.Keys(served)) {
		if public, ok := described[route]; !ok {
			t.Errorf("%s is missing from docs/openapi.yaml", route)
		} else if public != served[route] {
			t.Errorf("%s: docs/openapi.yaml and the server differ on whether it needs a token", route)
		}
	}
	for route := range described {
		if _, ok := served[route]; !ok {
			t.Errorf("docs/openapi.yaml describes %s, which is not served", route)
		}
	}
}
