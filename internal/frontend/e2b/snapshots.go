package e2b

import (
	"fmt"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog/template"
	"github.com/roostvm/roost/internal/jsonapi"
)

// snapshotRoutes lacks the one that deletes, which is that of templates.
func (a *api) snapshotRoutes() []route {
	return []route{
		{pattern: "POST " + oneSandbox + "/snapshots", action: auth.Images, operation: "template.snapshot", handle: withExec(a.createSnapshot)},
		{pattern: "GET /snapshots", action: auth.Read, operation: "template.list", handle: a.listSnapshots},
	}
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func toSnapshotInfo(s template.Snapshot) snapshotInfo { return snapshotInfo{s.ID, s.Names} }

func (a *api) createSnapshot(w http.ResponseWriter, r request) error {
	var body struct {
		Name string `json:"name"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	made, err := a.Templates.Snapshot(r.Context(), r.sandbox.SandboxID(), r.sandbox.Info, body.Name)
	if err != nil {
		return err
	}
	r.about(made.ID)
	jsonapi.Write(w, http.StatusCreated, toSnapshotInfo(made))
	return nil
}

func (a *api) listSnapshots(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	all, err := a.Templates.Snapshots(r.Context(), r.principal, p.Get("sandboxID"), p.Get("name"))
	if err != nil {
		return err
	}
	all = page(w, p, all, true, func(s template.Snapshot) string { return fmt.Sprintf("%020d %s", s.Created.UnixMilli(), s.ID) })
	if p.Err == nil {
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(all, toSnapshotInfo))
	}
	return p.Err
}
