package machine

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	maxPage        = 1000
	maxSearchBytes = 256
)

// ListOptions selects a page of machines.
type ListOptions struct {
	// Prefix is how their names start, and After the last name of the page before.
	Prefix, After string
	// Search has words, each of which is in the name, the image or a label, in any case.
	Search string
	// Labels are those that they all have.
	Labels []string
	// In, if set, says where and in which states they may be. It must not block.
	In func(StateOnNode) bool
	// Skip is how many to pass over, and Limit the page's size. Zero means the largest.
	Skip, Limit int
	// Count asks for the page's Matching.
	Count bool
	// Only, if set, hides the other machines, from the counts too. It must not block.
	Only func(name string, labels []string) bool
}

// Page is some of an organization's machines, in order of name.
type Page struct {
	Machines []Info
	More     bool
	// Counts covers all of the organization's machines, and Matching all that the prefix,
	// the search and the labels leave.
	Counts, Matching map[StateOnNode]int
}

// StateOnNode is a machine's node, and the state that its record has.
type StateOnNode struct {
	Node  string
	State State
}

// List returns a page of the organization's machines.
func (mg *Manager) List(ctx context.Context, org string, opts ListOptions) (Page, error) {
	if len(opts.Search) > maxSearchBytes || len(opts.Labels) > maxLabels {
		return Page{}, fault.New(fault.Invalid, "a search may have %d bytes and %d labels; ask for less", maxSearchBytes, maxLabels)
	}
	if opts.Limit <= 0 || opts.Limit > maxPage {
		opts.Limit = maxPage
	}
	l := listing{ListOptions: opts, words: strings.Fields(strings.ToLower(opts.Search))}
	if !mg.cfg.Store.Shared() {
		l.fromCensus(&mg.census, org)
	} else if err := l.fromDatabase(ctx, mg.cfg.Store.Read, org); err != nil {
		return Page{}, err
	}
	page := Page{More: len(l.rows) > l.Limit, Counts: l.counts}
	for _, row := range l.rows[:min(len(l.rows), l.Limit)] {
		page.Machines = append(page.Machines, infoOf(*row))
	}
	if page.Matching = l.matching; l.Count && !l.mustSeeAll() {
		page.Matching = l.counts
	}
	return page, nil
}

// States counts an organization's machines on this node.
func (mg *Manager) States(org string) map[State]int {
	c, counts := &mg.census, map[State]int{}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for at, n := range c.orgLocked(org).listed {
		counts[at.State] += n
	}
	return counts
}

// listing is a List under way.
type listing struct {
	ListOptions
	words []string
	// rows has one more than the page, if there are more.
	rows             []*store.Machine
	counts, matching map[StateOnNode]int
}

func (l *listing) searches() bool { return len(l.words) > 0 || len(l.Labels) > 0 }

// mustSeeAll reports whether the counts that are wanted can be had in no other way.
func (l *listing) mustSeeAll() bool {
	return l.Only != nil || l.Count && (l.Prefix != "" || l.searches())
}

func (l *listing) fromCensus(c *census, org string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	o := c.orgLocked(org)
	machines, prefix := o.byName, ""
	if !l.mustSeeAll() {
		machines, prefix, l.counts = machines[o.search(max(l.After, l.Prefix)):], l.Prefix, maps.Clone(o.listed)
	}
	l.pick(func(yield func(*store.Machine, []string) bool) {
		for _, m := range machines {
			if !strings.HasPrefix(m.ref.Name, prefix) || !yield(&m.row, m.labels) {
				return
			}
		}
	})
}

func (l *listing) fromDatabase(ctx context.Context, q *store.Queries, org string) (err error) {
	if !l.mustSeeAll() {
		counts, err := q.CountMachines(ctx, org)
		if err != nil {
			return err
		}
		l.counts = map[StateOnNode]int{}
		for _, c := range counts {
			l.counts[StateOnNode{c.Node, State(c.State)}] = int(c.Total)
		}
	}
	var rows []store.Machine
	switch {
	case l.mustSeeAll() || l.searches() || l.In != nil || l.Skip > 0:
		rows, err = q.MachinesOfOrg(ctx, org)
	case strings.Trim(l.Prefix, nameCharacters) == "": // no name starts with others, and LIKE would find wildcards in them
		rows, err = q.ListMachines(ctx, store.ListMachinesParams{Org: org, After: l.After, Pattern: l.Prefix + "%", MaxRows: int32(l.Limit + 1)})
	}
	l.pick(func(yield func(*store.Machine, []string) bool) {
		for i := range rows {
			if !yield(&rows[i], decode[[]string](rows[i].Labels)) {
				return
			}
		}
	})
	return err
}

// pick is given records in order of name, each with its labels. It copies those of the page,
// and goes no further unless it must count.
func (l *listing) pick(all iter.Seq2[*store.Machine, []string]) {
	counting, skip := l.mustSeeAll(), l.Skip
	if counting {
		l.counts = map[StateOnNode]int{}
	}
	if counting && l.Count {
		l.matching = map[StateOnNode]int{}
	}
	for row, labels := range all {
		if !isSettled(*row) || l.Only != nil && !l.Only(row.Name, labels) {
			continue
		}
		at, matches := StateOnNode{row.Node, State(row.State)}, l.matches(row, labels)
		if counting {
			l.counts[at]++
		}
		if matches && l.matching != nil {
			l.matching[at]++
		}
		switch {
		case len(l.rows) > l.Limit && !counting:
			return
		case len(l.rows) > l.Limit || !matches || row.Name <= l.After || l.In != nil && !l.In(at):
		case skip > 0:
			skip--
		default:
			l.rows = append(l.rows, new(*row))
		}
	}
}

func (l *listing) matches(row *store.Machine, labels []string) bool {
	lacksLabel := func(label string) bool { return !slices.Contains(labels, label) }
	lacksWord := func(word string) bool {
		has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
		return !has(row.Name) && !has(row.Image) && !slices.ContainsFunc(labels, has)
	}
	return strings.HasPrefix(row.Name, l.Prefix) && !slices.ContainsFunc(l.Labels, lacksLabel) && !slices.ContainsFunc(l.words, lacksWord)
}
