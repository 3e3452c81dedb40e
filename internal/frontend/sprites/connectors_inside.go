package sprites

import (
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/network"
)

// connectorSocketRoutes are those by which a machine learns of its connectors.
func (a *api) connectorSocketRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/gateway/list", auth.Read, func(w http.ResponseWriter, r request) error {
			jsonapi.Write(w, http.StatusOK, a.connectorsOf(r))
			return nil
		}},
		{http.MethodGet, "/v1/gateway/find", auth.Read, func(w http.ResponseWriter, r request) error {
			jsonapi.Write(w, http.StatusOK, a.connectorsOf(r).Find(r.URL.Query().Get("query")))
			return nil
		}},
		{http.MethodGet, "/v1/connectors/{connector}", auth.Read, func(w http.ResponseWriter, r request) error {
			listing, err := a.connectorsOf(r).Get(r.PathValue("connector"))
			if err == nil {
				jsonapi.Write(w, http.StatusOK, listing)
			}
			return err
		}},
	}
}

func (a *api) connectorsOf(r request) connector.Directory {
	self := r.caller().Info()
	return a.Connectors.Service.Discover(connector.Machine{Org: self.Org, Name: self.Name, Labels: self.Labels})
}

// notAMachine answers the gateway's paths outside, where no token opens them.
func notAMachine(http.ResponseWriter, request) error {
	return fault.New(fault.Unauthorized, "the gateway answers only inside a machine, at http://%s/v1/gateway/", network.LocalName)
}
