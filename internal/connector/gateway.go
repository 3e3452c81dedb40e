package connector

import (
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/network"
)

const gatewayPath = "/v1/gateway/"

// GatewayURL is where an admitted machine reaches the connector's base URL.
func (c Connector) GatewayURL() string {
	return "http://" + network.LocalName + gatewayPath + c.Provider + "/" + c.ID
}

// serveGateway answers Sprites' routes, which name the connector in the path.
func (s *session) serveGateway(w http.ResponseWriter, r *http.Request) {
	route, isGateway := strings.CutPrefix(r.URL.EscapedPath(), gatewayPath)
	if isGateway && route == "list" && r.Method == http.MethodGet {
		answerJSON(w, http.StatusOK, s.Discover(s.self()))
		return
	}
	provider, route, _ := strings.Cut(route, "/")
	key, rest, _ := strings.Cut(route, "/")
	e, err := s.find(s.org, key)
	if !isGateway || err != nil || e.Provider != provider {
		s.refuse(w, r, nil, http.StatusNotFound, "not_found", "the gateway has no such connector; GET "+gatewayPath+"list gives their URLs")
		return
	}
	if !e.Policy.Admits(s.self()) {
		s.refuseFor(w, r, e, &refusal{code: "machine_not_allowed", reason: notAdmitted})
		return
	}
	c := choice{entry: e, site: e.places[0]}
	if i := slices.IndexFunc(e.places, func(s site) bool { return s.gitOnly }); i >= 0 && isGit("/"+rest) {
		c.site = e.places[i]
	}
	c.ask = ask{r.Method, "/" + rest, c.site.base != "", overrideIn(r)}
	if why := e.rules.judge(c.ask); why != nil {
		s.refuseFor(w, r, e, why)
		return
	}
	path := c.site.base + strings.TrimPrefix(route, key) // a base URL such as /graphql takes no slash
	if path == "" {
		path = "/"
	}
	s.forward(w, r, trip{to: c.site.address, path: path, choice: &c, viaGateway: true})
}
