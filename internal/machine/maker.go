package machine

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Maker is the token that makes a machine, and that token's user.
type Maker struct {
	Name, TokenID, UserID string
}

func (k Maker) applyTo(row *store.Machine) {
	row.Creator, row.CreatorToken, row.CreatorUser = k.Name, k.TokenID, k.UserID
}

// CountCheck refuses n more machines by a token. creators yields the token of each
// machine that there is. No machine is added until it has returned.
type CountCheck func(tokenID string, n int, creators iter.Seq[string]) error

// Ref names this machine, and never a later one of its name.
func (i Info) Ref() Ref { return Ref{Org: i.Org, Name: i.Name, ID: i.ID} }

// answersTo reports whether the machine is the one that a Ref with its name means.
func (m *machine) answersTo(ref Ref) bool {
	if ref.ID == "" {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.row.ID == ref.ID
}

// admitMakerLocked refuses machines that their token has no room for, or whose URLs
// could not be written. It needs the manager's mu, until their names are claimed.
func (mg *Manager) admitMakerLocked(model store.Machine, names []string) error {
	for _, name := range names {
		if err := checkNameIn(model.Org, name); err != nil {
			return err
		}
	}
	if mg.cfg.CheckCount == nil || mg.cfg.Store.Shared() { // see recordBirths
		return nil
	}
	return mg.cfg.CheckCount(model.CreatorToken, len(names), func(yield func(string) bool) {
		for _, m := range mg.machines {
			m.mu.Lock()
			creator := m.row.CreatorToken
			m.mu.Unlock()
			if !yield(creator) {
				return
			}
		}
	})
}

// checkNameIn keeps PORT-NAME--ORG a DNS label that browsers take.
func checkNameIn(org, name string) error {
	switch most := maxNameBytes - len("65535-") - len("--") - len(org); {
	case org == store.DefaultOrg || hidden(name):
	case len(name) > most:
		return fault.New(fault.Invalid, "%q is too long: in the organization %s a name has at most %d characters, so that its URLs fit", name, org, most)
	case name == "xn":
		return fault.New(fault.Invalid, `a browser would read the URL of a machine named "xn" as an encoded name; choose another`)
	}
	return nil
}

// listOnly is List for a caller who sees some of the machines.
func (mg *Manager) listOnly(ctx context.Context, org string, opts ListOptions) (_ Page, err error) {
	var all, rows []store.Machine
	if !mg.cfg.Store.Shared() {
		all = mg.rowsOf(org)
	} else if all, err = mg.cfg.Store.Read.MachinesOfOrg(ctx, org); err != nil {
		return Page{}, err
	}
	page := Page{Counts: map[StateOnNode]int{}}
	for _, row := range all {
		if !isSettled(row) || !opts.Only(row.Name, decode[[]string](row.Labels)) {
			continue
		}
		page.Counts[StateOnNode{row.Node, State(row.State)}]++
		if row.Name > opts.After && strings.HasPrefix(row.Name, opts.Prefix) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b store.Machine) int { return strings.Compare(a.Name, b.Name) })
	if opts.Limit <= 0 || opts.Limit > maxPage {
		opts.Limit = maxPage
	}
	page.More = len(rows) > opts.Limit
	for _, row := range rows[:min(len(rows), opts.Limit)] {
		page.Machines = append(page.Machines, infoOf(row))
	}
	return page, nil
}
