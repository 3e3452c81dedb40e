// Package backup keeps up the object store, and is the way back from it. It backs up the
// database as recovery points, collects and verifies chunks, and recovers a data directory.
package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/fault"
)

const (
	pointFormat = 1
	pointPrefix = "points/"
	nameTime    = "20060102T150405.000Z"

	// The first point of each hour is kept for hourlyLife. The last of a server that has been
	// recovered elsewhere is kept for predecessorLife.
	hourlyLife, predecessorLife = 4 * time.Hour, 30 * 24 * time.Hour
)

// point is a recovery point: the database at one instant, and all that goes with it.
type point struct {
	name   pointName
	Format int `json:"format"`
	// From is set in the point that a recovery ends with, and names the one that it used.
	From pointName `json:"from,omitempty"`
	contents
	// Files are by their paths in the data directory.
	Files   map[string][]byte `json:"files"`
	Digests digests           `json:"digests"`
}

// contents is what a point has in chunks.
type contents struct {
	Database []part `json:"database"`
	// Needs has a line for each Ref that the database names.
	Needs []part `json:"needs"`
}

func (c contents) parts() []part { return slices.Concat(c.Database, c.Needs) }

func (c contents) ownRefs() (refs []archive.Ref) {
	for _, p := range c.parts() {
		refs = append(refs, p.Ref)
	}
	return refs
}

func (c contents) neededRefs(ctx context.Context, a *archive.Archive) (refs []archive.Ref, _ error) {
	var text strings.Builder
	if err := copyParts(ctx, a, &text, c.Needs); err != nil {
		return nil, err
	}
	for line := range strings.FieldsSeq(text.String()) {
		refs = append(refs, archive.Ref(line))
	}
	return refs, nil
}

// pointName is a generation and a time, so that later points sort after earlier ones. Each
// recovery begins a generation.
type pointName string

func (n pointName) parse() (generation int, taken time.Time, ok bool) {
	var text string
	if _, err := fmt.Sscanf(string(n), "%d-%s", &generation, &text); err != nil {
		return 0, taken, false
	}
	taken, err := time.Parse(nameTime, text)
	return generation, taken, err == nil
}

func (n pointName) generation() int {
	generation, _, _ := n.parse()
	return generation
}

func (n pointName) taken() time.Time {
	_, taken, _ := n.parse()
	return taken
}

// next comes after n, which may be empty, even if the clock has gone back.
func (n pointName) next(generation int, now time.Time) pointName {
	if least := n.taken().Add(time.Millisecond); generation == n.generation() && now.Before(least) {
		now = least
	}
	return pointName(fmt.Sprintf("%04d-%s", generation, now.UTC().Format(nameTime)))
}

func (n pointName) object() string { return pointPrefix + string(n) }

// pointNames has the oldest first.
type pointNames []pointName

func listPoints(ctx context.Context, a *archive.Archive) (names pointNames, _ error) {
	objects, err := a.ListNamed(ctx, pointPrefix)
	for _, object := range objects {
		name := pointName(strings.TrimPrefix(object, pointPrefix))
		if _, _, ok := name.parse(); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// newest is empty if there are none.
func (names pointNames) newest() pointName {
	if len(names) == 0 {
		return ""
	}
	return names[len(names)-1]
}

// expired returns those that need not be kept. The latest two always are.
func (names pointNames) expired(now time.Time) (old pointNames) {
	for i, name := range names[:max(0, len(names)-2)] {
		age, hour := now.Sub(name.taken()), name.taken().Truncate(time.Hour)
		firstOfHour := i == 0 || !names[i-1].taken().Truncate(time.Hour).Equal(hour)
		lastOfServer := names[i+1].generation() != name.generation()
		if keep := firstOfHour && age < hourlyLife || lastOfServer && age < predecessorLife; !keep {
			old = append(old, name)
		}
	}
	return old
}

func readPoint(ctx context.Context, a *archive.Archive, name pointName) (point, error) {
	p := point{name: name}
	text, err := a.GetNamed(ctx, name.object())
	if err != nil {
		return p, err
	}
	if err = json.Unmarshal(text, &p); p.Format > pointFormat {
		err = fault.New(fault.Conflict, "the recovery point %s has format %d and this roost knows up to %d; use the newer roost that wrote it", name, p.Format, pointFormat)
	}
	return p, err
}
