package sprites

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/exportfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

const importsPath = "/v1/imports"

// clientSilence is how long a client may hold up an export or an import.
const clientSilence = 10 * time.Minute

func (a *api) exportRoutes() []route {
	return []route{
		{http.MethodGet, one + "/export", auth.Exec, a.exportMachine},
		{http.MethodPost, importsPath, auth.Create, a.importMachine},
	}
}

func (a *api) exportMachine(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	if p.Err != nil {
		return p.Err
	}
	if p.Get("checkpoint") != "" { // which holds what the machine may since have deleted
		if _, err := a.Guard.Machine(r.Context(), r.principal, auth.Checkpoint, r.ref().Name); err != nil {
			return err
		}
	}
	body := &exportBody{w: w, name: r.ref().Name}
	err := a.Machines.Export(r.Context(), r.ref(), p.Get("checkpoint"), body)
	if err != nil && body.begun {
		// The file ends with the cause, and the break tells a client that does not read it.
		_ = http.NewResponseController(w).Flush() // fails only if the client has left
		panic(http.ErrAbortHandler)
	}
	return err
}

// exportBody begins the answer at its first write.
type exportBody struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (b *exportBody) Write(p []byte) (int, error) {
	if !b.begun {
		b.begun = true
		b.w.Header().Set("Content-Type", "application/octet-stream")
		b.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.roost"`, b.name))
		b.w.Header().Set("Cache-Control", "no-store")
	}
	n, err := withinSilence(http.NewResponseController(b.w).SetWriteDeadline, b.w.Write, p)
	if err != nil {
		err = fault.New(fault.Gone, "the client has stopped reading the export")
	}
	return n, err
}

type importBody struct {
	r       io.Reader
	control *http.ResponseController
}

func (b importBody) Read(p []byte) (int, error) {
	return withinSilence(b.control.SetReadDeadline, upload{b.r}.Read, p)
}

// drain reads what is left of a small file, whose client could otherwise meet a closed
// connection before it has read the refusal.
func (b importBody) drain() {
	const most, patience = 4 << 20, 2 * time.Second
	_ = b.control.SetReadDeadline(time.Now().Add(patience))
	_, _ = io.CopyN(io.Discard, b.r, most)
}

// withinSilence does a read or a write that waits for the client. Setting a deadline
// fails only where there is no connection to wait for.
func withinSilence(setDeadline func(time.Time) error, f func([]byte) (int, error), p []byte) (int, error) {
	_ = setDeadline(time.Now().Add(clientSilence))
	n, err := f(p)
	if err == nil || err == io.EOF { //nolint:errorlint // as Read returns it
		_ = setDeadline(time.Time{})
	}
	return n, err
}

type importedSprite struct {
	sprite
	// Notes say what the machine had and has no longer, and what the file has given it.
	Notes []string `json:"notes"`
}

func (a *api) importMachine(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	choices := machine.ImportChoices{Isolation: p.Get("isolation"), Size: machine.Size{
		CPUs: int(p.Count("cpus", math.MaxInt32)), MemoryBytes: p.Count("memory_bytes", math.MaxInt64), DiskBytes: p.Count("disk_bytes", math.MaxInt64),
	}}
	keepLabels := p.Flag("labels", true)
	if _, err := a.need(r, whereaboutsIn(p)); cmp.Or(p.Err, err) != nil {
		return cmp.Or(p.Err, err)
	}
	var told []string
	admit := func(m exportfile.Manifest, o machine.Options) (name string, _ machine.Options, err error) {
		name, told = cmp.Or(p.Get("name"), m.Name), m.Notes()
		if o, err = choices.Over(o); err != nil {
			return "", o, err
		}
		more := slices.DeleteFunc(slices.Clone(o.Labels), func(label string) bool { return slices.Contains(r.principal.Labels, label) })
		switch {
		case !keepLabels:
			o.Labels = nil
		case len(more) == 0:
		case r.principal.May(auth.Configure):
			told = append(told, "It has the file's labels, and any connector that they lead to: "+strings.Join(more, ", "))
		default:
			o.Labels, told = nil, append(told, "The file's labels are left out, since this token lacks the action configure")
		}
		if o.Egress != nil {
			told = append(told, "It is held to the file's egress policy, and to any default of this organization's; see: roost policy get "+name)
		}
		o, err = a.Guard.Create(r.principal, name, o)
		return name, o, err
	}
	body := importBody{r.Body, http.NewResponseController(w)}
	info, err := a.Machines.Import(r.Context(), r.principal.Org, body,
		machine.ImportOptions{Admit: admit, PackImage: a.Catalog.PackBase, MayAddImages: r.principal.Authorize(auth.Images, auth.Target{}) == nil})
	if err != nil {
		body.drain()
		return err
	}
	withNotes(r.Context(), func(n *notes) { n.machine = info.Name })
	jsonapi.Write(w, http.StatusCreated, importedSprite{a.toSprite(r, info), told})
	return nil
}
