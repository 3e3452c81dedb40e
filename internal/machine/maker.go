package machine

import (
	"iter"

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

// CountCheck refuses n more machines by a token. creators yields how many machines each
// token has. No machine is added until it has returned.
type CountCheck func(tokenID string, n int, creators iter.Seq2[string, int]) error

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
	return mg.cfg.CheckCount(model.CreatorToken, len(names), mg.census.byCreator)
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
