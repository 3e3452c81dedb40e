package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

// oneImage is the path of an image. A slash in its name is escaped.
const oneImage = "/v1/images/{name}"

func (a *api) imageRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/images", auth.Read, a.listImages},
		{http.MethodPost, "/v1/images/pull", auth.Images, a.pullImage},
		{http.MethodPost, "/v1/images/import", auth.Images, a.importImage},
		{http.MethodGet, oneImage, auth.Read, a.getImage},
		{http.MethodPost, oneImage + "/build", auth.Create, a.buildBuiltIn},
		{http.MethodPost, oneImage + "/dockerfile", auth.Images, a.buildDockerfile},
		{http.MethodDelete, oneImage, auth.Images, a.deleteImage},
		{http.MethodPost, one + "/image", auth.Images, a.saveImage},
		{http.MethodGet, "/v1/usage", auth.Usage, a.getUsage},
	}
}

type imageInfo struct {
	Name      string        `json:"name"`
	Digest    string        `json:"digest,omitempty"`
	Source    string        `json:"source"`
	BuiltIn   bool          `json:"built_in"`
	Default   bool          `json:"default"`
	Bytes     int64         `json:"bytes"`
	CreatedAt time.Time     `json:"created_at,omitzero"`
	Config    image.Config  `json:"config"`
	Machines  []string      `json:"machines"`
	Template  imageTemplate `json:"template,omitzero"`
}

type imageTemplate struct {
	Base      string `json:"base"`
	Isolation string `json:"isolation"`
	Memory    bool   `json:"memory"`
	size
	Processes int `json:"processes"`
}

func (a *api) toImage(img machine.Image) imageInfo {
	info := imageInfo{
		Name: img.Name, Digest: img.Digest, Source: img.Source, BuiltIn: img.BuiltIn, Default: img.Name == a.Machines.DefaultImage(),
		Bytes: img.Bytes, CreatedAt: img.Created.UTC(), Config: img.Config, Machines: orEmpty(img.Machines),
	}
	if t := img.Template; t != nil {
		info.Template = imageTemplate{Base: t.Base, Isolation: t.Isolation, Memory: t.Memory, size: size(t.Size), Processes: t.Processes}
	}
	return info
}

func (a *api) listImages(w http.ResponseWriter, r request) error {
	images, err := a.Machines.Images(r.Context(), r.principal.Org)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, jsonapi.Convert(a.Guard.Images(r.Context(), r.principal, images), a.toImage))
	return nil
}

func (a *api) getImage(w http.ResponseWriter, r request) error {
	img, err := a.Machines.Image(r.Context(), r.ref())
	if err == nil {
		img, err = a.Guard.Image(r.Context(), r.principal, img)
	}
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, a.toImage(img))
	return nil
}

func (a *api) deleteImage(w http.ResponseWriter, r request) error {
	img, _ := a.Machines.Image(r.Context(), r.ref()) // the deletion meets the same error
	// Every organization has the built-in ones, so deleting those is the operator's alone.
	if err := a.Machines.DeleteImage(r.Context(), r.ref(), r.principal.Authorize(auth.Operate, auth.Target{})); err != nil {
		return err
	}
	if img.BuiltIn {
		if err := a.deleteElsewhere(r.Context(), img.Name); err != nil {
			return err
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) saveImage(w http.ResponseWriter, r request) error {
	var body struct {
		Image  string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	img, err := a.Machines.SaveImage(r.Context(), r.ref(), machine.SaveOptions(body))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, a.toImage(img))
	return nil
}
