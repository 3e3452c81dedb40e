package machine

import (
	"encoding/json"
	"runtime"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/exportfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// importOptions returns what a file asks for, as describe takes it. Policies and
// allowances can only restrict the machine, so they need nobody's permission.
func importOptions(m exportfile.Manifest) (from store.Image, o Options, err error) {
	if m.Arch != runtime.GOARCH {
		return from, o, fault.New(fault.Invalid, "the machine's programs are for %.20q processors, and this server's are %s; import it on a server of that kind", m.Arch, runtime.GOARCH)
	}
	config := image.Config{Env: m.Image.Env, User: m.Image.User, WorkDir: m.Image.WorkDir, Entrypoint: m.Image.Entrypoint, Cmd: m.Image.Cmd}
	from = store.Image{Name: importedImage, Config: encode(config)}
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	if len(from.Config) > maxConfigBytes || slices.ContainsFunc(append([]string{config.User, config.WorkDir}, config.Env...), hasNUL) {
		return from, o, fault.New(fault.Invalid, "the export's image defaults have a NUL byte or over %s; export the machine again", showBytes(maxConfigBytes))
	}

	privileges, resources := Privileges(m.Privileges), Resources(m.Resources)
	if err := privileges.check(); err != nil {
		return from, o, err
	}
	if privileges.Profile != "" || len(privileges.Devices) > 0 || privileges.NoNewPrivileges {
		from.Privileges = encode(privileges)
	}
	if resources != (Resources{}) {
		resources.MemoryBytes = min(max(resources.MemoryBytes, minMemoryLimit), hostMemory())
		from.Resources = encode(resources)
	}
	o = Options{
		CPUs: m.CPUs, MemoryBytes: m.MemoryBytes, DiskBytes: m.DiskBytes, Processes: m.Processes, Env: m.Env, Labels: m.Labels,
		Allowance: Allowance{new(min(m.SelfForks, DefaultSelfForks)), new(min(m.SelfCheckpoints, DefaultSelfCheckpoints))},
	}
	o.Egress, err = narrowing(m.Egress)
	return from, o, err
}

// narrowing returns a policy that applies on top of the organization's default, and
// never in its place. It is nil if it would filter nothing.
func narrowing(text json.RawMessage) (*egress.Policy, error) {
	if len(text) == 0 {
		return nil, nil
	}
	policy, err := egress.Parse(text)
	if err != nil {
		return nil, fault.New(fault.Invalid, "the export's egress policy cannot be used here: %v", err)
	} else if !policy.Filters() {
		return nil, nil
	}
	doc := policy.Document()
	doc.WithinDefault = true
	if text, err = json.Marshal(doc); err != nil {
		return nil, err
	}
	return egress.Parse(text)
}

// ImportChoices are the importer's own. A zero field leaves the file's, or for Isolation the server's.
type ImportChoices struct {
	Isolation string
	Size
}

// Over returns a file's options with the choices in their place.
func (c ImportChoices) Over(o Options) (Options, error) {
	size := c.or(Size{o.CPUs, o.MemoryBytes, o.DiskBytes})
	o.Isolation, o.CPUs, o.MemoryBytes, o.DiskBytes = c.Isolation, size.CPUs, size.MemoryBytes, size.DiskBytes
	if err := CheckSize(size); err != nil {
		return o, fault.New(fault.Invalid, "%v; choose another size with --cpus, --memory and --disk", err)
	}
	return o, nil
}
