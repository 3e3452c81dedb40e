package machine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const maxImageNameBytes = 255

// builtIns are the images that every organization has.
var builtIns = []string{image.Base, image.Dev, image.Interpreter}

// reserved reports whether a name always stands for a built-in image. Organizations
// could name an image code-interpreter before one was built in, so theirs comes first.
func reserved(name string) bool { return name == image.Base || name == image.Dev }

// isBuiltIn tells the records that findImage makes up from those that are stored.
func isBuiltIn(row store.Image) bool { return row.Node == "" && slices.Contains(builtIns, row.Name) }

// imageName admits registries' references, and nothing that a URL's path would
// take for "." or "..".
var imageName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._:@-]*(/[a-zA-Z0-9][a-zA-Z0-9._:@-]*)*$`)

// Image is what new machines can start from.
type Image struct {
	Name string
	// Digest is that of the read-only base. It is empty until a built-in is built.
	Digest string
	// Source says where the image came from.
	Source  string
	Config  image.Config
	BuiltIn bool
	// Bytes is the size of the base, and of a template's disk and memory.
	Bytes   int64
	Created time.Time
	// Machines were made from an image of this name, and keep it from being deleted.
	Machines []string
	// Template is nil unless the image was saved from a machine.
	Template *Template
}

// Template is what an image that was saved from a machine adds to its base.
type Template struct {
	// Base is the name that the base had.
	Base, Isolation string
	// Memory says that new machines start with its processes running.
	Memory    bool
	Size      Size
	Processes int
}

// CheckImageName refuses a name that no organization's image can have.
func CheckImageName(name string) error {
	if reserved(name) {
		return fault.New(fault.Invalid, "%q is the name of a built-in image; choose another", name)
	}
	if len(name) > maxImageNameBytes || !imageName.MatchString(name) {
		return fault.New(fault.Invalid, "%.80q is not a valid image name: use 1 to %d letters, digits and . _ - : @ /, "+
			"with a letter or digit at the start and after each slash", name, maxImageNameBytes)
	}
	return nil
}

// DefaultImage names the image of a new machine that asks for none.
func (mg *Manager) DefaultImage() string { return cmp.Or(mg.cfg.DefaultImage, image.Base) }

// Image describes an image.
func (mg *Manager) Image(ctx context.Context, ref Ref) (Image, error) {
	row, err := mg.findImage(ctx, ref)
	if err != nil {
		return Image{}, err
	}
	return mg.imageOf(row), nil
}

// ImageOutline is Image with only the name and the template, and so counts no machines or blocks.
func (mg *Manager) ImageOutline(ctx context.Context, ref Ref) (Image, error) {
	row, err := mg.findImage(ctx, ref)
	return Image{Name: row.Name, Template: templateOf(row)}, err
}

// Images returns the built-in images, and then the organization's in order of name.
func (mg *Manager) Images(ctx context.Context, org string) ([]Image, error) {
	rows, err := mg.imageRows(ctx, org)
	all := make([]Image, len(rows))
	for i, row := range rows {
		all[i] = mg.imageOf(row)
	}
	return all, err
}

func (mg *Manager) imageRows(ctx context.Context, org string) ([]store.Image, error) {
	var all []store.Image
	for _, name := range builtIns {
		row, err := mg.findImage(ctx, Ref{Org: org, Name: name})
		if err != nil {
			return nil, err
		}
		if isBuiltIn(row) {
			all = append(all, row)
		}
	}
	rows, err := mg.cfg.Store.Read.ListImages(ctx, org)
	return append(all, rows...), err
}

// findImage makes up the record of a built-in image.
func (mg *Manager) findImage(ctx context.Context, ref Ref) (store.Image, error) {
	if !reserved(ref.Name) {
		row, err := mg.cfg.Store.Read.GetImage(ctx, store.GetImageParams{Org: ref.Org, Name: ref.Name})
		if !errors.Is(err, store.ErrNotFound) {
			return row, err
		}
	}
	if !slices.Contains(builtIns, ref.Name) {
		return store.Image{}, fault.New(fault.NotFound, "there is no image %.255q; to fetch one from a registry, run: roost image pull REF; to see those here, run: roost image list", ref.Name)
	}
	digest, err := mg.cfg.Blobs.Lookup(parts.Image(ref.Name))
	return store.Image{Org: ref.Org, Name: ref.Name, Digest: string(digest), Config: builtInConfig(ref.Name), Source: "built in"}, err
}

func (mg *Manager) imageOf(row store.Image) Image {
	img := Image{
		Name: row.Name, Digest: row.Digest, Source: row.Source, Config: decode[image.Config](row.Config),
		BuiltIn: isBuiltIn(row), Created: store.TimeOf(row.CreatedAt), Template: templateOf(row),
	}
	img.Machines, _ = mg.madeFrom(mg.closing, Ref{Org: row.Org, Name: row.Name}) // a failure leaves this node's
	if file, err := os.Stat(mg.cfg.Blobs.Path(blob.Digest(row.Digest))); err == nil && row.Digest != "" {
		img.Bytes = file.Size()
		if img.BuiltIn {
			img.Created = file.ModTime().UTC()
		}
	}
	if !img.BuiltIn {
		img.Bytes += mg.storedBytes(row)
	}
	if isTemplate(row) {
		memory, _ := mg.cfg.Pool.Blocks(disk.Snapshots, row.Snapshot) // a failure leaves what was found
		img.Bytes += mg.cfg.Pool.Allocated(row.Disk) + memory.Bytes()
	}
	return img
}

// templateOf returns nil for an image that was not saved from a machine.
func templateOf(row store.Image) *Template {
	if !isTemplate(row) {
		return nil
	}
	return &Template{Base: row.Base, Isolation: row.Isolation, Memory: row.Snapshot != "", Size: sizeOfImage(row), Processes: int(row.Processes)}
}

// madeFrom names the machines that were made from an image of that name, in order.
func (mg *Manager) madeFrom(ctx context.Context, image Ref) (names []string, err error) {
	if mg.cfg.Store.Shared() {
		names, err = mg.cfg.Store.Read.MachinesFromImage(ctx, store.MachinesFromImageParams{Org: image.Org, Image: image.Name, Node: mg.node()})
	}
	names = append(names, mg.census.madeFrom(image)...)
	slices.Sort(names)
	return names, err
}

// rows returns the records of all machines, those being born too, in order of name.
func (mg *Manager) rows() []store.Machine {
	machines := mg.all()
	slices.SortFunc(machines, func(a, b *machine) int { return strings.Compare(a.ref.Name, b.ref.Name) })
	rows := make([]store.Machine, len(machines))
	for i, m := range machines {
		rows[i] = m.record()
	}
	return rows
}

// defaultsOf returns what the machine's image sets for commands.
func defaultsOf(row store.Machine) wire.Image {
	config := decode[image.Config](row.ImageConfig)
	return wire.Image{Env: config.Env, User: config.User, WorkDir: config.WorkDir}
}
