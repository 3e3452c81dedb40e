package e2b

import (
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

// volumeToken is for the content of one volume.
const volumeToken sandbox.Kind = "volume"

func (a *api) volumeRoutes() []route {
	return append(a.contentRoutes(),
		route{pattern: "POST /volumes", action: auth.Volumes, operation: "volume.create", handle: a.createVolume, place: a.toNewVolume},
		route{pattern: "GET /volumes", action: auth.Read, operation: "volume.list", handle: a.listVolumes},
		route{pattern: "GET /volumes/{volume}", action: auth.Read, operation: "volume.get", handle: a.getVolume},
		route{pattern: "DELETE /volumes/{volume}", action: auth.Volumes, operation: "volume.delete", handle: a.deleteVolume},
	)
}

// volumeInfo has roost's own id and name, whose rules are E2B's.
type volumeInfo struct {
	ID    string `json:"volumeID"`
	Name  string `json:"name"`
	Token string `json:"token,omitempty"`
}

func (a *api) answerVolume(w http.ResponseWriter, r request, status int, v machine.Volume) error {
	token, err := a.Sandboxes.Sign(volumeToken, v.ID, r.principal)
	if err == nil {
		jsonapi.Write(w, status, volumeInfo{ID: v.ID, Name: v.Name, Token: token})
	}
	return err
}

// findVolume returns the volume in the path. One that is out of sight is not found.
func (a *api) findVolume(r request) (machine.Volume, error) {
	v, org, err := a.Machines.VolumeByID(r.Context(), r.PathValue("volume"))
	if err != nil && fault.KindOf(err) != fault.NotFound {
		return v, err
	}
	if err == nil && org == r.principal.Org && r.principal.Authorize(auth.Identify, auth.Target{Kind: auth.OnVolume, Name: v.Name}) == nil {
		return v, nil
	}
	if err == nil {
		r.trail.refuse()
	}
	return machine.Volume{}, fault.New(fault.NotFound, "there is no volume with that id; Volume.list gives the ids")
}

func (a *api) createVolume(w http.ResponseWriter, r request) error {
	var body struct {
		Name string `json:"name"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	r.about(body.Name)
	if err := r.principal.Authorize(auth.Volumes, auth.Target{Kind: auth.OnNewVolume, Name: body.Name}); err != nil {
		return err
	}
	v, err := a.Machines.CreateVolume(r.Context(), machine.Ref{Org: r.principal.Org, Name: body.Name}, 0)
	if err != nil {
		return err
	}
	return a.answerVolume(w, r, http.StatusCreated, v)
}

func (a *api) listVolumes(w http.ResponseWriter, r request) error {
	all, err := a.Machines.Volumes(r.Context(), r.principal.Org)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, jsonapi.Convert(a.Guard.Volumes(r.Context(), r.principal, all), func(v machine.Volume) volumeInfo {
		return volumeInfo{ID: v.ID, Name: v.Name}
	}))
	return nil
}

func (a *api) getVolume(w http.ResponseWriter, r request) error {
	v, err := a.findVolume(r)
	if err != nil {
		return err
	}
	return a.answerVolume(w, r, http.StatusOK, v)
}

func (a *api) deleteVolume(w http.ResponseWriter, r request) error {
	v, err := a.findVolume(r)
	if err != nil {
		return err
	}
	r.about(v.Name)
	err = a.Machines.DeleteVolume(r.Context(), machine.Ref{Org: r.principal.Org, Name: v.Name, ID: v.ID})
	return noContent(w, a.Guard.Discreet(r.Context(), r.principal, err, v.Name))
}
