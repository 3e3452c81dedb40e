package template

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	// builtInPatience is how long a create waits for the build of a built-in image: enough
	// to learn that it cannot begin.
	builtInPatience = 3 * time.Second
	// builtInRetry is over the SDKs' default timeout, so that they show the error at once.
	// With a longer timeout, the JavaScript one waits and asks again.
	builtInRetry = 2 * time.Minute
)

// Resolved is what a sandbox is made from.
type Resolved struct {
	// Image is the roost image. ID and Alias are what E2B's API shows.
	Image, ID, Alias string
	// Tagged says that it is a template or snapshot of this package, whose user and
	// directory are the sandbox's.
	Tagged bool

	start, ready string
}

// Resolve finds a template by name or id, with or without a tag, or else any image by
// name. It makes no query for a built-in one.
func (s *Service) Resolve(ctx context.Context, p auth.Principal, text string) (Resolved, error) {
	if name, ok := builtInFor(text); ok {
		shown := name
		if name == image.Interpreter {
			shown = InterpreterAlias
		}
		return Resolved{Image: name, ID: shown, Alias: shown}, nil
	}
	ref := parseReference(p.Org, text)
	tags, err := s.tagsOf(ctx, p, ref.name)
	if err != nil {
		return Resolved{}, err
	}
	if tag, ok := pick(tags, ref.tag); ok {
		return Resolved{Image: tag.Image, ID: tag.Template, Alias: tag.Name, Tagged: true, start: tag.StartCommand, ready: tag.ReadyCommand}, nil
	}
	row, err := s.cfg.Store.Read.GetImage(ctx, store.GetImageParams{Org: p.Org, Name: text})
	switch instead, lacked := lacking[ref.name]; {
	case err == nil && (row.Disk == "" || s.sees(ctx, p, text)):
		return Resolved{Image: text, ID: text, Alias: text}, nil
	case err != nil && !missing(err):
		return Resolved{}, err
	case len(tags) > 0:
		return Resolved{}, errNoTag(tags, ref.tag)
	case lacked:
		return Resolved{}, fault.New(fault.Invalid, "roost does not have E2B's template %q; %s", ref.name, instead)
	}
	return Resolved{}, errNoTemplate(text)
}

// NeedBuilt refuses a built-in image that is not there yet, and has it built. That
// takes minutes, which is longer than the SDKs wait.
func (s *Service) NeedBuilt(ctx context.Context, org string, r Resolved) error {
	if _, builtIn := image.Find(r.Image); !builtIn || r.Image == image.Base {
		return nil
	}
	if built, err := s.cfg.Machines.IsBuilt(r.Image); err != nil || built {
		return err
	}
	if img, err := s.cfg.Machines.Image(ctx, machine.Ref{Org: org, Name: r.Image}); err != nil || img.Digest != "" {
		return err // the organization has had an image of its own under that name
	}
	short, cancel := context.WithTimeout(ctx, builtInPatience)
	defer cancel()
	err := s.cfg.Catalog.Ensure(short, r.Image, io.Discard)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return errBeingBuilt(r, s.cfg.Catalog.LastFailure(r.Image))
	}
	return err
}

func errBeingBuilt(r Resolved, lastFailure error) error {
	message := "this is the first use of the template " + r.Alias + ", so the server is building it, which takes a few minutes and happens once; " +
		"no sandbox was made. Try again then, or follow the build with: roost image build " + r.Image
	if failure, ok := errors.AsType[*fault.Error](lastFailure); ok {
		message += "\nThe attempt before this one failed: " + failure.Message
	}
	return &fault.Error{Kind: fault.Unavailable, Count: &fault.Count{RetryAfter: builtInRetry}, Message: message}
}

// sees reports whether p sees a template's image.
func (s *Service) sees(ctx context.Context, p auth.Principal, name string) bool {
	_, err := s.cfg.Guard.Image(ctx, p, machine.Image{Name: name, Template: &machine.Template{}})
	return err == nil
}

func (s *Service) seen(ctx context.Context, p auth.Principal, tags []store.TemplateTag) []store.TemplateTag {
	return slices.DeleteFunc(tags, func(tag store.TemplateTag) bool { return !s.sees(ctx, p, tag.Image) })
}

// tagsOf returns the tags of the template with this name, or else with this id.
func (s *Service) tagsOf(ctx context.Context, p auth.Principal, nameOrID string) ([]store.TemplateTag, error) {
	tags, err := s.cfg.Store.Read.TagsOfTemplate(ctx, store.TagsOfTemplateParams{Org: p.Org, Template: idOf(p.Org, nameOrID)})
	if err == nil && len(tags) == 0 && len(nameOrID) == idLength {
		tags, err = s.cfg.Store.Read.TagsOfTemplate(ctx, store.TagsOfTemplateParams{Org: p.Org, Template: nameOrID})
	}
	return s.seen(ctx, p, tags), err
}

// pick finds a tag by its name, or else by the id of its build.
func pick(tags []store.TemplateTag, want string) (store.TemplateTag, bool) {
	i := slices.IndexFunc(tags, func(tag store.TemplateTag) bool { return tag.Tag == want })
	if i < 0 {
		i = slices.IndexFunc(tags, func(tag store.TemplateTag) bool { return tag.Build == want })
	}
	if i < 0 {
		return store.TemplateTag{}, false
	}
	return tags[i], true
}

func errNoTag(tags []store.TemplateTag, want string) error {
	var have []string
	for _, tag := range tags {
		have = append(have, tag.Tag)
	}
	return fault.New(fault.NotFound, "tag %.80q of the template %q not found; it has: %.500s", want, tags[0].Name, strings.Join(have, ", "))
}
