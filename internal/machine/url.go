package machine

import (
	"cmp"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Who may use a machine's URL, in the words of the Sprites API.
const (
	URLPrivate = "sprite"
	URLPublic  = "public"
)

// URLSettings says who may use a machine's URL.
type URLSettings struct {
	Auth string
	// PrivateAccess is "admins", "members" or "org_users". Empty means "members".
	PrivateAccess string
}

func (s URLSettings) check() error {
	if s.Auth != "" && s.Auth != URLPrivate && s.Auth != URLPublic {
		return fault.New(fault.Invalid, "a URL's auth is %s, which needs a token, or %s; not %.50q", URLPrivate, URLPublic, s.Auth)
	}
	if s.PrivateAccess != "" && s.PrivateAccess != "admins" && s.PrivateAccess != "members" && s.PrivateAccess != "org_users" {
		return fault.New(fault.Invalid, "a URL's private_access is admins, members or org_users, not %.50q", s.PrivateAccess)
	}
	return nil
}

func (s URLSettings) applyTo(row *store.Machine) {
	row.URLAuth, row.URLPrivateAccess = cmp.Or(s.Auth, row.URLAuth, URLPrivate), cmp.Or(s.PrivateAccess, row.URLPrivateAccess)
}
