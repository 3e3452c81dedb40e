package sprites

import (
	"io"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) pullImage(w http.ResponseWriter, r request) error {
	var body struct {
		Reference   string          `json:"reference"`
		Name        string          `json:"name"`
		Credentials oci.Credentials `json:"credentials"`
		PlainHTTP   bool            `json:"plain_http"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	options := catalog.PullOptions{
		Reference: strings.TrimSpace(body.Reference), Credentials: body.Credentials, PlainHTTP: body.PlainHTTP,
		Operator: r.principal.May(auth.Operate),
	}
	switch {
	case options.Reference == "":
		return fault.New(fault.Invalid, "the body needs a reference, such as registry.example/team/app:1")
	case options.Credentials.Password != "" && options.Credentials.Username == "":
		return fault.New(fault.Invalid, "the credentials have a password and no username")
	}
	return a.streamImage(w, r, func(progress io.Writer) (machine.Image, error) {
		return a.Catalog.Pull(r.Context(), machine.Ref{Org: r.principal.Org, Name: body.Name}, options, progress)
	})
}

func (a *api) importImage(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	if p.Err != nil {
		return p.Err
	}
	ref, options := machine.Ref{Org: r.principal.Org, Name: p.Get("name")}, catalog.ImportOptions{Select: p.Get("select")}
	return a.streamImage(w, r, func(progress io.Writer) (machine.Image, error) {
		return a.Catalog.Import(r.Context(), ref, upload{r.Body}, options, progress)
	})
}
