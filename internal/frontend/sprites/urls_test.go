package sprites

import (
	"net/http"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
)

func TestPublicRoutesAreThoseListedAsOpen(t *testing.T) {
	var a api
	routes := jsonapi.Convert(a.publicRoutes(), func(r route) string { return r.method + " " + r.path })
	if !slices.Equal(routes, []string{auth.OpenStartLogin, auth.OpenCollectLogin, auth.OpenHealth}) {
		t.Errorf("the routes without a credential are %v; list each in package auth", routes)
	}
}

func TestShareRoutes(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const shares = "/v1/sprites/box/shares"
	h.call("GET "+shares, "", http.StatusOK).has(`{"shares":[]}`)
	for _, body := range []string{``, `{"duration":"soon"}`, `{"duration":60}`, `{"duration":"0"}`, `{"duration":"1h","port":65536}`} {
		h.call("POST "+shares, body, http.StatusBadRequest)
	}
	h.call("POST /v1/sprites/ghost/shares", `{"duration":"1h"}`, http.StatusNotFound)
	made := decode[share](t, h.call("POST "+shares, `{"duration":"1h","port":81}`, http.StatusCreated).has(`"link":"http://81-box.localhost:`).body)
	h.call("GET "+shares, "", http.StatusOK).has(made.ID).lacks("roost_share")
	h.call("DELETE "+shares+"/"+made.ID, "", http.StatusNoContent)
	h.call("DELETE "+shares+"/"+made.ID, "", http.StatusNotFound)
}
