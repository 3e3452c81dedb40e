package template

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// Template describes a template by its default tag, or else by its latest.
type Template struct {
	Tag
	Size machine.Size
	// First is the earliest time that is known of it.
	First time.Time
	// Builds are those that are remembered, the latest first.
	Builds []BuildSummary
}

// BuildSummary is a build without its log.
type BuildSummary struct {
	ID     string
	Status Status
	Size   machine.Size
	// Finished is zero until it has.
	Created, Finished time.Time
}

// List returns the templates that p sees, in order of name, without the snapshots.
func (s *Service) List(ctx context.Context, p auth.Principal) ([]Template, error) {
	tags, err := s.cfg.Store.Read.ListTemplateTags(ctx, p.Org)
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, p.Org, slices.DeleteFunc(s.seen(ctx, p, tags), func(tag store.TemplateTag) bool { return tag.Sandbox != "" }))
}

// Get describes a template or a snapshot.
func (s *Service) Get(ctx context.Context, p auth.Principal, template string) (Template, error) {
	tags, err := s.find(ctx, p, parseReference(p.Org, template))
	if err != nil {
		return Template{}, err
	}
	all, err := s.describe(ctx, p.Org, tags)
	if err != nil {
		return Template{}, err
	}
	return all[0], nil
}

// describe makes templates of tags, in order of name.
func (s *Service) describe(ctx context.Context, org string, tags []store.TemplateTag) (all []Template, _ error) {
	images, imagesErr := s.cfg.Store.Read.ListImages(ctx, org)
	builds, buildsErr := s.cfg.Store.Read.ListTemplateBuilds(ctx, org)
	if err := cmp.Or(imagesErr, buildsErr); err != nil {
		return nil, err
	}
	slices.SortStableFunc(tags, func(a, b store.TemplateTag) int { return cmp.Compare(a.Name, b.Name) }) // whatever the database's collation
	sizes := map[string]machine.Size{}
	for _, row := range images {
		sizes[row.Name] = machine.Size{CPUs: int(row.CPUs), MemoryBytes: row.MemoryBytes, DiskBytes: row.DiskBytes}
	}
	for _, row := range tags {
		tag := tagOf(row)
		if len(all) == 0 || all[len(all)-1].Template != tag.Template {
			all = append(all, Template{First: tag.Created})
		}
		t := &all[len(all)-1]
		if tag.Tag == DefaultTag || t.Tag.Tag != DefaultTag && tag.Created.After(t.Created) {
			t.Tag, t.Size = tag, sizes[row.Image]
		}
		t.noteTime(tag.Created)
	}
	for _, b := range builds {
		if i := slices.IndexFunc(all, func(t Template) bool { return t.Template == b.Template }); i >= 0 {
			all[i].Builds = append(all[i].Builds, BuildSummary{
				ID: b.ID, Status: Status(b.Status), Created: store.TimeOf(b.CreatedAt), Finished: store.TimeOf(b.FinishedAt),
				Size: machine.Size{CPUs: cmp.Or(int(b.CPUs), all[i].Size.CPUs), MemoryBytes: cmp.Or(b.MemoryBytes, all[i].Size.MemoryBytes)},
			})
			all[i].noteTime(store.TimeOf(b.CreatedAt))
		}
	}
	return all, nil
}

func (t *Template) noteTime(at time.Time) {
	if at.Before(t.First) {
		t.First = at
	}
}
