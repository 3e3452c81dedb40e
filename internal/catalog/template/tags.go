package template

import (
	"context"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// Tag is one version of a template.
type Tag struct {
	// Template is the id, and Name the name, of the template.
	Template, Name string
	Tag, Build     string
	Created        time.Time
}

func tagOf(row store.TemplateTag) Tag {
	return Tag{Template: row.Template, Name: row.Name, Tag: row.Tag, Build: row.Build, Created: store.TimeOf(row.CreatedAt)}
}

// checkFree refuses the name of an image that is no tag of a template.
func checkFree(ctx context.Context, q *store.Queries, org, name string) error {
	_, err := q.GetImage(ctx, store.GetImageParams{Org: org, Name: name})
	if missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err = q.GetTemplateTag(ctx, store.GetTemplateTagParams{Org: org, Image: name}); missing(err) {
		return fault.New(fault.Invalid, "%q is the name of a roost image that E2B's SDKs did not make, and a template does not replace one; "+
			"choose another name, or first run: roost image delete %[1]s", name)
	}
	return err
}

// checkTags refuses tags that a template cannot have.
func checkTags(ctx context.Context, q *store.Queries, org, name string, tags []string) error {
	for _, tag := range tags {
		if err := checkFree(ctx, q, org, imageOf(name, tag)); err != nil {
			return err
		}
	}
	return nil
}

// naming records like under each of the tags.
func naming(ctx context.Context, like store.TemplateTag, tags []string) machine.Naming {
	ctx, like.CreatedAt = context.WithoutCancel(ctx), time.Now().UnixMilli()
	var names []string
	for _, tag := range tags {
		names = append(names, imageOf(like.Name, tag))
	}
	return machine.Naming{
		Names:      names,
		MayReplace: func(q *store.Queries, name string) error { return checkFree(ctx, q, like.Org, name) },
		Record: func(q *store.Queries, name string) error {
			like.Image, like.Tag = name, tags[slices.Index(names, name)]
			return q.InsertTemplateTag(ctx, store.InsertTemplateTagParams(like))
		},
	}
}

// find returns the tags of a template that has some.
func (s *Service) find(ctx context.Context, p auth.Principal, ref reference) ([]store.TemplateTag, error) {
	tags, err := s.tagsOf(ctx, p, ref.name)
	if err == nil && len(tags) == 0 {
		err = errNoTemplate(ref.name)
	}
	return tags, err
}

func (s *Service) findTag(ctx context.Context, p auth.Principal, ref reference) (store.TemplateTag, error) {
	tags, err := s.find(ctx, p, ref)
	if err != nil {
		return store.TemplateTag{}, err
	}
	tag, ok := pick(tags, ref.tag)
	if !ok {
		return tag, errNoTag(tags, ref.tag)
	}
	return tag, nil
}

// Tags returns a template's tags, in order.
func (s *Service) Tags(ctx context.Context, p auth.Principal, template string) ([]Tag, error) {
	rows, err := s.find(ctx, p, parseReference(p.Org, template))
	tags := make([]Tag, len(rows))
	for i, row := range rows {
		tags[i] = tagOf(row)
	}
	return tags, err
}

// Exists returns the id of what has this name. Without a tag, any tag will do.
func (s *Service) Exists(ctx context.Context, p auth.Principal, name string) (id string, _ error) {
	if ref := parseReference(p.Org, name); !ref.tagged {
		if tags, err := s.tagsOf(ctx, p, ref.name); err != nil {
			return "", err
		} else if len(tags) > 0 {
			return tags[0].Template, nil
		}
	}
	r, err := s.Resolve(ctx, p, name)
	if fault.KindOf(err) == fault.Invalid {
		err = errNoTemplate(name)
	}
	return r.ID, err
}

// Assign moves tags to the build that target stands for, and returns that build's id.
func (s *Service) Assign(ctx context.Context, p auth.Principal, target string, given []string) (build string, tags []string, err error) {
	if tags, err = parseTags(given); err != nil {
		return "", nil, err
	}
	from, err := s.findTag(ctx, p, parseReference(p.Org, target))
	if err != nil {
		return "", nil, err
	}
	err = s.cfg.Machines.NameTemplate(ctx, machine.Ref{Org: p.Org, Name: from.Image}, func() (_ machine.Naming, err error) {
		// A build may have moved the name since.
		if from, err = s.cfg.Store.Read.GetTemplateTag(ctx, store.GetTemplateTagParams{Org: p.Org, Image: from.Image}); missing(err) {
			err = errNoTemplate(target)
		}
		return naming(ctx, from, slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return tag == from.Tag })), err
	})
	return from.Build, tags, err
}

// RemoveTags deletes tags with their images. One that is missing is fine, and sandboxes
// that were made from them go on.
func (s *Service) RemoveTags(ctx context.Context, p auth.Principal, template string, given []string) error {
	tags, err := parseTags(given)
	if err != nil {
		return err
	}
	return s.drop(ctx, p, parseReference(p.Org, template), func(all []store.TemplateTag) ([]store.TemplateTag, error) {
		return slices.DeleteFunc(all, func(tag store.TemplateTag) bool { return !slices.Contains(tags, tag.Tag) }), nil
	})
}

// drop deletes the tags that choose keeps of a template's.
func (s *Service) drop(ctx context.Context, p auth.Principal, ref reference, choose func([]store.TemplateTag) ([]store.TemplateTag, error)) error {
	var id string
	err := s.cfg.Machines.DropTemplates(ctx, p.Org, func() (images []string, _ error) {
		tags, err := s.find(ctx, p, ref)
		if err != nil {
			return nil, err
		}
		id = tags[0].Template
		tags, err = choose(tags)
		for _, tag := range tags {
			images = append(images, tag.Image)
		}
		return images, err
	})
	if err == nil {
		s.tidy(s.forgetUnused(context.WithoutCancel(ctx), p.Org, id))
	}
	return err
}

// Delete deletes a template with its builds, or one tag if the reference has one.
// Sandboxes that were made from it go on.
func (s *Service) Delete(ctx context.Context, p auth.Principal, template string) error {
	ref := parseReference(p.Org, template)
	if _, builtIn := builtInFor(ref.name); builtIn {
		return fault.New(fault.Invalid, "%q is a built-in template, which every organization has", ref.name)
	}
	if ref.tagged {
		return s.drop(ctx, p, ref, func(all []store.TemplateTag) ([]store.TemplateTag, error) {
			tag, ok := pick(all, ref.tag)
			if !ok {
				return nil, errNoTag(all, ref.tag)
			}
			return []store.TemplateTag{tag}, nil
		})
	}
	builds, err := s.cfg.Store.Read.ListTemplateBuilds(ctx, p.Org)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(builds, func(b store.ListTemplateBuildsRow) bool { return b.Name == ref.name || b.Template == ref.name })
	if i >= 0 {
		s.cancelBuilds(p.Org, builds[i].Template)
	}
	err = s.drop(ctx, p, ref, func(all []store.TemplateTag) ([]store.TemplateTag, error) { return all, nil })
	if fault.KindOf(err) == fault.NotFound && i >= 0 { // no build of it has succeeded
		return s.forgetUnused(context.WithoutCancel(ctx), p.Org, builds[i].Template)
	}
	return err
}

func (s *Service) imageDeleted(ctx context.Context, ref machine.Ref) {
	if s.closing.Err() == nil {
		s.tidy(s.forgetUnused(ctx, ref.Org, idOf(ref.Org, parseReference(ref.Org, ref.Name).name)))
	}
}

// forgetUnused deletes the builds, uploads and cached steps of a template that has no
// tag, and no build under way.
func (s *Service) forgetUnused(ctx context.Context, org, id string) error {
	wanted := map[string]bool{} // the ids of the templates that are left
	err := s.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		tags, err := q.ListTemplateTags(ctx, org)
		if err != nil {
			return err
		}
		for _, tag := range tags {
			wanted[tag.Template] = true
		}
		builds, err := q.ListTemplateBuilds(ctx, org)
		for _, b := range builds {
			wanted[b.Template] = wanted[b.Template] || b.Template != id || b.FinishedAt == 0
		}
		if err != nil || wanted[id] {
			return err
		}
		return q.DeleteBuildsOfTemplate(ctx, store.DeleteBuildsOfTemplateParams{Org: org, Template: id})
	})
	if err != nil || wanted[id] {
		return err
	}
	s.cfg.Machines.DropSteps(ctx, org, func(owner string) bool { return !wanted[idOf(org, owner)] })
	return s.uploads.forgetTemplate(org, id)
}
