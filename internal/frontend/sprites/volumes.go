package sprites

import (
	"context"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) volumeRoutes() []route {
	return []route{
		{http.MethodPost, "/v1/volumes", auth.Volumes, a.createVolume},
		{http.MethodGet, "/v1/volumes", auth.Read, a.listVolumes},
		{http.MethodGet, "/v1/volumes/{volume}", auth.Read, a.onVolume(a.getVolume)},
		{http.MethodDelete, "/v1/volumes/{volume}", auth.Volumes, a.onVolume(a.deleteVolume)},
		{http.MethodPut, one + "/volumes/{volume}", auth.Volumes, a.onVolume(a.attachVolume)},
		{http.MethodDelete, one + "/volumes/{volume}", auth.Volumes, a.onVolume(a.detachVolume)},
	}
}

// onVolume keeps a route to the volumes that the principal sees.
func (a *api) onVolume(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		name := r.PathValue("volume")
		if err := r.principal.Authorize(auth.Identify, auth.Target{Kind: auth.OnVolume, Name: name}); err != nil {
			return err
		}
		return a.Guard.Discreet(r.Context(), r.principal, h(w, r), name)
	}
}

func (r request) volumeRef() machine.Ref {
	return machine.Ref{Org: r.principal.Org, Name: r.PathValue("volume")}
}

type volume struct {
	ID         string       `json:"id"`
	Name       string       `json:"name"`
	SizeBytes  int64        `json:"size_bytes"`
	UsedBytes  int64        `json:"used_bytes"`
	VMOnly     bool         `json:"vm_only"`
	ClonedFrom string       `json:"cloned_from,omitempty"`
	Created    time.Time    `json:"created_at"`
	Users      []volumeUser `json:"users"`
	whereabouts
}

type volumeUser struct {
	Machine string `json:"machine"`
	attachment
}

type mount struct {
	Volume   string `json:"volume"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
}

type attachment struct {
	mount
	Pending string `json:"pending,omitempty"`
}

func fromMount(m mount) machine.Mount { return machine.Mount(m) }

func toAttachment(a machine.Attachment) attachment { return attachment{mount(a.Mount), a.Pending} }

func (a *api) describeVolume(v machine.Volume, node string) volume {
	return volume{
		ID: v.ID, Name: v.Name, SizeBytes: v.SizeBytes, UsedBytes: v.UsedBytes, VMOnly: v.VMOnly, ClonedFrom: v.ClonedFrom, Created: v.Created,
		Users: jsonapi.Convert(v.Users, func(u machine.VolumeUser) volumeUser { return volumeUser{u.Machine, toAttachment(u.Attachment)} }),

		whereabouts: a.whereabouts(node),
	}
}

type newVolume struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
	// Near is a machine that is to be able to use it.
	Near string `json:"near"`
	whereabouts
}

func (a *api) createVolume(w http.ResponseWriter, r request) error {
	var body newVolume
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if _, err := a.needOfVolume(r, body); err != nil {
		return err
	}
	if err := r.principal.Authorize(auth.Volumes, auth.Target{Kind: auth.OnNewVolume, Name: body.Name}); err != nil {
		return err
	}
	v, err := a.Machines.CreateVolume(r.Context(), machine.Ref{Org: r.principal.Org, Name: body.Name}, body.SizeBytes)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, a.describeVolume(v, a.Router.Name()))
	return nil
}

func (a *api) listVolumes(w http.ResponseWriter, r request) error {
	volumes, nodes, err := a.Machines.VolumesAnywhere(r.Context(), r.principal.Org)
	if err != nil {
		return err
	}
	a.Router.MeasureVolumes(r.Context(), r.principal.Org, volumes, nodes)
	jsonapi.Write(w, http.StatusOK, struct {
		Volumes []volume `json:"volumes"`
	}{jsonapi.Convert(a.Guard.Volumes(r.Context(), r.principal, volumes), func(v machine.Volume) volume { return a.describeVolume(v, nodes[v.ID]) })})
	return nil
}

func (a *api) getVolume(w http.ResponseWriter, r request) error {
	v, err := a.Machines.Volume(r.Context(), r.volumeRef())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, a.describeVolume(a.Guard.Volume(r.Context(), r.principal, v), a.Router.Name()))
	return nil
}

func (a *api) deleteVolume(w http.ResponseWriter, r request) error {
	if err := a.Machines.DeleteVolume(r.Context(), r.volumeRef()); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) attachVolume(w http.ResponseWriter, r request) error {
	var body struct {
		Path     string `json:"path"`
		ReadOnly bool   `json:"read_only"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	return a.answerMachine(func(ctx context.Context, ref machine.Ref) (machine.Info, error) {
		if err := a.checkBeside(r, r.PathValue("volume")); err != nil {
			return machine.Info{}, err
		}
		return a.Machines.AttachVolume(ctx, ref, machine.Mount{Volume: r.PathValue("volume"), Path: body.Path, ReadOnly: body.ReadOnly})
	})(w, r)
}

func (a *api) detachVolume(w http.ResponseWriter, r request) error {
	return a.answerMachine(func(ctx context.Context, ref machine.Ref) (machine.Info, error) {
		return a.Machines.DetachVolume(ctx, ref, r.PathValue("volume"))
	})(w, r)
}
