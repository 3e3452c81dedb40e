package backup

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// Owner is a machine, a checkpoint, a volume or an image, as reports name it.
type Owner struct {
	Kind       string `json:"kind"`
	Org        string `json:"org"`
	Name       string `json:"name"`
	Checkpoint string `json:"checkpoint,omitempty"`
	Node       string `json:"-"`
}

func (o Owner) String() string { return machine.Owner(o).String() }

func ownersOf(file machine.Archived) (owners []Owner) {
	for _, o := range file.Owners {
		owners = append(owners, Owner(o))
	}
	return owners
}

// Damage is an object that is missing or corrupt.
type Damage struct {
	Object  string `json:"object"`
	Missing bool   `json:"missing"`
	// Owners are what needs it in the database, and Points the recovery points that do.
	Owners []Owner  `json:"needed_by,omitempty"`
	Points []string `json:"recovery_points,omitempty"`
}

// Verification is what Verify found.
type Verification struct {
	// Chunks is how many are needed, and Bytes their size in the bucket.
	Chunks int      `json:"chunks"`
	Bytes  int64    `json:"bytes"`
	Points int      `json:"recovery_points"`
	Damage []Damage `json:"damage"`
}

func damageIn(err error) *archive.Damage {
	damage, _ := errors.AsType[*archive.Damage](err)
	return damage
}

// Verify checks all that the database and the recovery points need of the bucket. If deep, it
// reads the data too. What is damaged is sent again wherever a node has it.
func (k *Keeper) Verify(ctx context.Context, deep bool) (v Verification, _ error) {
	err := k.asLeader(ctx, func(ctx context.Context) error {
		return k.surveying.do(ctx, func() (err error) {
			v, err = k.verify(ctx, deep)
			return err
		})
	})
	return v, err
}

// users is who needs which Ref.
type users struct {
	files  []machine.Archived
	owners map[archive.Ref][]Owner
	points map[archive.Ref][]string
	// parts has the Refs that are the points' own.
	parts map[archive.Ref]bool
	// unread is the damage that hides what a point needs.
	unread []Damage
}

func (k *Keeper) verify(ctx context.Context, deep bool) (v Verification, _ error) {
	// A store that takes no new point can still be checked, if it has one.
	_, behind := k.catchUp(ctx, everything)
	names, _, err := ownPoints(ctx, k.cfg.Archive, k.db)
	if err != nil {
		return v, err
	} else if len(names) == 0 && behind != nil {
		return v, behind
	}
	u, err := k.users(ctx, names)
	if err != nil {
		return v, err
	}
	refs := refsOf(u.files)
	for ref := range u.points {
		refs = append(refs, ref)
	}
	report, err := k.cfg.Archive.Verify(ctx, refs, deep)
	if err != nil {
		return v, err
	}
	v = Verification{Chunks: report.Chunks, Bytes: report.Bytes, Points: len(names), Damage: append([]Damage{}, u.unread...)}
	damaged, resend := map[archive.Ref]bool{}, len(u.unread) > 0
	for _, found := range report.Damage {
		d := Damage{Object: found.Object, Missing: found.Missing}
		for _, ref := range found.Refs {
			d.Owners, d.Points = append(d.Owners, u.owners[ref]...), append(d.Points, u.points[ref]...)
			damaged[ref], resend = true, resend || u.parts[ref]
		}
		slices.SortFunc(d.Owners, func(a, b Owner) int { return strings.Compare(a.String(), b.String()) })
		slices.Sort(d.Points)
		d.Owners, d.Points = slices.Compact(d.Owners), slices.Compact(d.Points)
		v.Damage = append(v.Damage, d)
	}
	if err := k.mark(ctx, u.files, damaged, deep); err != nil {
		return v, err
	}
	if resend {
		_, _ = k.catchUp(ctx, afresh) // a failure shows in the status, and must not hide the damage
	}
	return v, nil
}

func (k *Keeper) users(ctx context.Context, names pointNames) (users, error) {
	u := users{owners: map[archive.Ref][]Owner{}, points: map[archive.Ref][]string{}, parts: map[archive.Ref]bool{}}
	err := k.db.View(ctx, func(q *store.Queries) (err error) {
		u.files, err = machine.Needed(ctx, q)
		return err
	})
	if err != nil {
		return u, err
	}
	for _, f := range u.files {
		u.owners[archive.Ref(f.Ref)] = append(u.owners[archive.Ref(f.Ref)], ownersOf(f)...)
	}
	for _, name := range names {
		p, err := readPoint(ctx, k.cfg.Archive, name)
		if damage := damageIn(err); damage != nil {
			u.unread = append(u.unread, Damage{Object: damage.Object, Points: []string{string(name)}})
			continue
		} else if errors.Is(err, objects.ErrNotFound) {
			continue // it has expired since the list
		} else if err != nil {
			return u, err
		}
		needed, err := p.neededRefs(ctx, k.cfg.Archive)
		if err != nil && damageIn(err) == nil { // which is found again among its parts
			return u, err
		}
		for _, ref := range p.ownRefs() {
			u.parts[ref] = true
		}
		for _, ref := range append(needed, p.ownRefs()...) {
			u.points[ref] = append(u.points[ref], string(name))
		}
	}
	return u, nil
}

// mark has the nodes send the damaged files again. Only a deep look clears a mark, as after
// an object was put back by hand.
func (k *Keeper) mark(ctx context.Context, files []machine.Archived, damaged map[archive.Ref]bool, deep bool) error {
	for _, f := range files {
		if is := damaged[archive.Ref(f.Ref)]; is != f.Damaged && (is || deep) {
			err := k.db.Write(ctx, func(q *store.Queries) error {
				return q.SetRefDamaged(ctx, store.SetRefDamagedParams{Ref: f.Ref, Damaged: is})
			})
			if err != nil {
				return err
			}
		}
	}
	if len(damaged) > 0 {
		k.cfg.Machines.CatchUp()
	}
	return nil
}
