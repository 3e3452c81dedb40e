package template

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// unnamedPrefix starts the names of the snapshots that were given none.
const unnamedPrefix = "snapshot-"

// whyUnsaved explains a conflict over saving a machine's memory.
const whyUnsaved = "gVisor cannot do that while a container runs, or with a network interface that the guest has made"

// filesAlone is the way to a snapshot that needs no memory.
const filesAlone = "pause it with keepMemory: false and take a snapshot of its files"

// Snapshot is a tag that was saved from a sandbox.
type Snapshot struct {
	// ID is a reference that Resolve and Delete take.
	ID string
	// Names is empty for one that was given none.
	Names []string
	Tag
}

func snapshotOf(row store.TemplateTag) Snapshot {
	if row.Name == unnamed(row.Build) {
		return Snapshot{ID: row.Template + ":" + row.Tag, Names: []string{}, Tag: tagOf(row)}
	}
	id := row.Org + "/" + row.Name + ":" + row.Tag
	return Snapshot{ID: id, Names: []string{id}, Tag: tagOf(row)}
}

func unnamed(build string) string { return unnamedPrefix + strings.ReplaceAll(build, "-", "")[:12] }

// Snapshot saves a sandbox's machine as it is, with its memory if it has any. The
// machine goes on as it was. Without a name, the snapshot gets one.
func (s *Service) Snapshot(ctx context.Context, sandbox string, m machine.Info, name string) (Snapshot, error) {
	build := uuid.NewString()
	name, tags, err := parseNew(m.Org, cmp.Or(name, unnamed(build)), nil)
	if err != nil {
		return Snapshot{}, err
	}
	if len(m.Volumes) > 0 && m.State != machine.Stopped {
		return Snapshot{}, fault.New(fault.Invalid, "the sandbox has volumes, so its memory cannot go into a snapshot; fork it, or %s", filesAlone)
	}
	if err := checkTags(ctx, s.cfg.Store.Read, m.Org, name, tags); err != nil {
		return Snapshot{}, err
	}
	row := store.TemplateTag{Org: m.Org, Template: idOf(m.Org, name), Name: name, Tag: tags[0], Build: build, Sandbox: sandbox}
	n := naming(ctx, row, tags)
	n.Source = "E2B snapshot of " + sandbox
	err = s.cfg.Machines.SaveNamed(ctx, m.Ref(), n)
	if fault.KindOf(err) == fault.Conflict { // its way forward is a flag of the command line
		err = fault.New(fault.Conflict, "the sandbox's processes cannot be saved: %s; remove those, or %s", whyUnsaved, filesAlone)
	}
	return snapshotOf(row), err
}

// Snapshots returns those that p sees, the latest first. A sandbox's id and a template's
// name or id, with or without a tag, narrow them if they are given.
func (s *Service) Snapshots(ctx context.Context, p auth.Principal, sandbox, name string) (all []Snapshot, _ error) {
	rows, err := s.cfg.Store.Read.ListTemplateTags(ctx, p.Org)
	ref := parseReference(p.Org, name)
	for _, row := range s.seen(ctx, p, rows) {
		named := name == "" || (row.Name == ref.name || row.Template == ref.name) && (!ref.tagged || row.Tag == ref.tag)
		if row.Sandbox != "" && named && (sandbox == "" || row.Sandbox == sandbox) {
			all = append(all, snapshotOf(row))
		}
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.ID, a.ID)) })
	return all, err
}
