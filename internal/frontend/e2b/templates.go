package e2b

import (
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog/template"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	// oneTemplate takes an id or a name, and some routes a tag after it.
	oneTemplate = "/templates/{template}"
	oneBuild    = oneTemplate + "/builds/{build}"
)

func (a *api) templateRoutes() []route {
	return []route{
		{pattern: "POST /v3/templates", action: auth.Images, operation: "template.request", handle: withExec(a.requestBuild), place: a.toBuilder},
		{pattern: "GET " + oneTemplate + "/files/{hash}", action: auth.Images, operation: "template.upload", handle: withExec(a.askUpload), place: a.toBuild},
		{pattern: auth.OpenTemplateUpload, action: auth.Images, operation: "template.upload", handle: a.takeUpload, admit: a.byTicket},
		{pattern: "POST /v2" + oneBuild, action: auth.Images, operation: "template.build", handle: withExec(a.startBuild), place: a.toBuild},
		{pattern: "GET " + oneBuild + "/status", action: auth.Images, operation: "template.logs", handle: withExec(a.buildStatus), place: a.toBuild},
		{pattern: "GET " + oneBuild + "/logs", action: auth.Images, operation: "template.logs", handle: withExec(a.buildLogs), place: a.toBuild},

		{pattern: "POST /templates/tags", action: auth.Images, operation: "template.tag", handle: a.assignTags, place: a.toWorker},
		{pattern: "DELETE /templates/tags", action: auth.Images, operation: "template.untag", handle: a.removeTags, place: a.toWorker},
		{pattern: "DELETE " + oneTemplate, action: auth.Images, operation: "template.delete", handle: a.deleteTemplate, place: a.toBuilder},
		{pattern: "PATCH " + oneTemplate, action: auth.Images, operation: "template.update", handle: a.updateTemplate},
		{pattern: "PATCH /v2" + oneTemplate, action: auth.Images, operation: "template.update", handle: a.updateTemplate},

		{pattern: "GET /templates", action: auth.Read, operation: "template.list", handle: a.listTemplates(false)},
		{pattern: "GET /v2/templates", action: auth.Read, operation: "template.list", handle: a.listTemplates(true)},
		{pattern: "GET " + oneTemplate, action: auth.Read, operation: "template.get", handle: a.getTemplate},
		// ServeMux cannot tell /templates/aliases/{name} from /templates/{template}/tags.
		{pattern: "GET " + oneTemplate + "/{part}", action: auth.Identify, operation: "template.get", handle: a.aliasOrTags},
	}
}

// withExec is for what runs commands, or shows what they have printed.
func withExec(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		if err := r.principal.Authorize(auth.Exec, auth.Target{}); err != nil {
			return err
		}
		return h(w, r)
	}
}

// template returns the one in the path, and names it in the audit log.
func (r request) template() string {
	r.about(r.PathValue("template"))
	return r.PathValue("template")
}

// templateNames is in every description of a template. None is public: an organization
// sees only its own.
type templateNames struct {
	TemplateID string   `json:"templateID"`
	Public     bool     `json:"public"`
	Names      []string `json:"names"`
	Aliases    []string `json:"aliases"`
}

func namesOf(r request, id, name string) templateNames {
	return templateNames{TemplateID: id, Names: []string{r.principal.Org + "/" + name}, Aliases: []string{name}}
}

// templateHead has what both descriptions have. roost does not count the sandboxes of each.
type templateHead struct {
	templateNames
	CreatedAt     time.Time  `json:"createdAt"`
	UpdatedAt     time.Time  `json:"updatedAt"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	SpawnCount    int        `json:"spawnCount"`
}

func headOf(r request, t template.Template) templateHead {
	return templateHead{templateNames: namesOf(r, t.Template, t.Name), CreatedAt: t.First, UpdatedAt: t.Created}
}

type templateSize struct {
	CPUCount    int    `json:"cpuCount"`
	MemoryMB    int64  `json:"memoryMB"`
	DiskSizeMB  int64  `json:"diskSizeMB"`
	EnvdVersion string `json:"envdVersion"`
}

func sizeOfTemplate(t template.Template) templateSize {
	return templateSize{t.Size.CPUs, t.Size.MemoryBytes >> 20, t.Size.DiskBytes >> 20, envdVersion}
}

type listedTemplate struct {
	templateHead
	templateSize
	BuildID     string          `json:"buildID"`
	BuildStatus template.Status `json:"buildStatus"`
	BuildCount  int             `json:"buildCount"`
	CreatedBy   *struct{}       `json:"createdBy"`
}

func (a *api) listTemplates(paged bool) handler {
	return func(w http.ResponseWriter, r request) error {
		all, err := a.Templates.List(r.Context(), r.principal)
		if err != nil {
			return err
		}
		if p := jsonapi.ParseParams(r.URL.RawQuery); paged {
			if all = page(w, p, all, false, func(t template.Template) string { return t.Name }); p.Err != nil {
				return p.Err
			}
		}
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(all, func(t template.Template) listedTemplate {
			return listedTemplate{
				templateHead: headOf(r, t), templateSize: sizeOfTemplate(t), BuildID: t.Build, BuildStatus: template.Ready, BuildCount: max(1, len(t.Builds)),
			}
		}))
		return nil
	}
}

type listedBuild struct {
	BuildID    string          `json:"buildID"`
	Status     template.Status `json:"status"`
	CreatedAt  time.Time       `json:"createdAt"`
	UpdatedAt  time.Time       `json:"updatedAt"`
	FinishedAt time.Time       `json:"finishedAt,omitzero"`
	CPUCount   int             `json:"cpuCount"`
	MemoryMB   int64           `json:"memoryMB"`
}

func (a *api) getTemplate(w http.ResponseWriter, r request) error {
	t, err := a.Templates.Get(r.Context(), r.principal, r.template())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		templateHead
		Builds []listedBuild `json:"builds"`
	}{headOf(r, t), jsonapi.Convert(t.Builds, func(b template.BuildSummary) listedBuild {
		updated := b.Finished
		if updated.IsZero() {
			updated = b.Created
		}
		return listedBuild{b.ID, b.Status, b.Created, updated, b.Finished, b.Size.CPUs, b.Size.MemoryBytes >> 20}
	})})
	return nil
}

func (a *api) aliasOrTags(w http.ResponseWriter, r request) error {
	refusal := r.principal.Authorize(auth.Read, auth.Target{})
	switch first, second := r.PathValue("template"), r.PathValue("part"); {
	case refusal != nil && first == "aliases": // the SDKs take a 403 to say that it exists
		return fault.New(fault.Unauthorized, "%v", refusal)
	case refusal != nil:
		return refusal
	case first == "aliases":
		r.about(second)
		id, err := a.Templates.Exists(r.Context(), r.principal, second)
		if err == nil {
			jsonapi.Write(w, http.StatusOK, struct {
				TemplateID string `json:"templateID"`
				Public     bool   `json:"public"`
			}{TemplateID: id})
		}
		return err
	case second == "tags":
		return a.listTags(w, r)
	}
	return fault.New(fault.NotFound, "this server has no route GET %.200q; docs/e2b.md lists what roost has of E2B's API", r.URL.Path)
}

type listedTag struct {
	Tag       string    `json:"tag"`
	BuildID   string    `json:"buildID"`
	CreatedAt time.Time `json:"createdAt"`
}

func (a *api) listTags(w http.ResponseWriter, r request) error {
	tags, err := a.Templates.Tags(r.Context(), r.principal, r.template())
	if err == nil {
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(tags, func(t template.Tag) listedTag { return listedTag{t.Tag, t.Build, t.Created} }))
	}
	return err
}

func (a *api) assignTags(w http.ResponseWriter, r request) error {
	var body struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	r.about(body.Target)
	build, tags, err := a.Templates.Assign(r.Context(), r.principal, body.Target, body.Tags)
	if err != nil {
		return err
	}
	r.note("tags", strings.Join(tags, ","))
	jsonapi.Write(w, http.StatusCreated, struct {
		BuildID string   `json:"buildID"`
		Tags    []string `json:"tags"`
	}{build, tags})
	return nil
}

func (a *api) removeTags(w http.ResponseWriter, r request) error {
	var body struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	r.about(body.Name)
	r.note("tags", strings.Join(body.Tags, ","))
	return noContent(w, a.Templates.RemoveTags(r.Context(), r.principal, body.Name, body.Tags))
}

func (a *api) deleteTemplate(w http.ResponseWriter, r request) error {
	return noContent(w, a.Templates.Delete(r.Context(), r.principal, r.template()))
}

func (a *api) updateTemplate(w http.ResponseWriter, r request) error {
	var body struct {
		Public bool `json:"public"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	t, err := a.Templates.Get(r.Context(), r.principal, r.template())
	if err != nil {
		return err
	} else if body.Public {
		return fault.New(fault.Invalid, "roost has no public templates, since organizations share nothing; build it in each organization that needs it")
	}
	jsonapi.Write(w, http.StatusOK, namesOf(r, t.Template, t.Name))
	return nil
}
