package machine

import (
	"context"
	"fmt"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// maxNamed is how many names an error lists.
const maxNamed = 10

// DeleteImage deletes an image that nothing uses. A built-in one goes back to being
// built on first use, unless there is a refusal, which is then the answer.
func (mg *Manager) DeleteImage(ctx context.Context, ref Ref, refusal error) (err error) {
	defer func() {
		if told := mg.images.deleted.Load(); told != nil && err == nil {
			(*told)(context.WithoutCancel(ctx), ref)
		}
	}()
	return mg.changeImages(ctx, func() error {
		ctx := context.WithoutCancel(ctx)
		row, err := mg.findImage(ctx, ref)
		if err != nil {
			return err
		}
		if isBuiltIn(row) && refusal != nil {
			return refusal
		}
		if err := mg.checkUnusedLocked(ctx, row); err != nil {
			return err
		}
		if isBuiltIn(row) {
			return mg.cfg.Blobs.Unname(parts.Image(ref.Name))
		}
		err = mg.writeImages(ctx, ref.Org, func(q *store.Queries) error {
			return q.DeleteImage(ctx, store.DeleteImageParams{Org: ref.Org, Name: ref.Name})
		})
		if err == nil {
			mg.images.retired = append(mg.images.retired, row)
		}
		return err
	})
}

func (mg *Manager) checkUnusedLocked(ctx context.Context, row store.Image) error {
	if names, err := mg.madeFrom(ctx, Ref{Org: row.Org, Name: row.Name}); err != nil {
		return err
	} else if len(names) > 0 {
		return fault.New(fault.Conflict, "the image %q is in use by %s; first run: roost destroy %s", row.Name, listed("machine", names), names[0])
	}
	for using := range mg.images.inUse {
		if using.Org == row.Org && using.Name == row.Name {
			return fault.New(fault.Conflict, "the image %q is in use by a machine that is being created; run: roost list", row.Name)
		}
	}
	all, err := mg.cfg.Store.Read.ListImages(ctx, row.Org)
	if err != nil {
		return err
	}
	var templates []string
	for _, other := range all {
		if !isTemplate(row) && other.Base == row.Name && other.Digest == row.Digest {
			templates = append(templates, other.Name)
		}
	}
	switch {
	case len(templates) > 0:
		return fault.New(fault.Conflict, "the image %q is in use by %s; first run: roost image delete %s", row.Name, listed("template", templates), templates[0])
	case row.Name == image.Base:
		return fault.New(fault.Conflict, "the image %q cannot be deleted, since a server needs it to start", row.Name)
	case row.Name == mg.DefaultImage():
		return fault.New(fault.Conflict, "the image %q is the default for new machines; first start the server with another --default-image", row.Name)
	}
	return nil
}

// listed gives "the machine a", or "the machines a, b".
func listed(kind string, names []string) string {
	if len(names) > 1 {
		kind += "s"
	}
	text := "the " + kind + " " + strings.Join(names[:min(len(names), maxNamed)], ", ")
	if len(names) > maxNamed {
		text += fmt.Sprintf(" and %d more", len(names)-maxNamed)
	}
	return text
}
