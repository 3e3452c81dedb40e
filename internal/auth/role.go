package auth

import (
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// Role is a standing in an organization. Its values are stored, and users type them.
type Role string

// The roles. Each may do all that the one before it may.
const (
	RoleViewer Role = "viewer"
	RoleMember Role = "member"
	RoleAdmin  Role = "admin"
)

var (
	roles = []Role{RoleViewer, RoleMember, RoleAdmin}

	viewerActions   = []Action{Read, Visit, Usage, Issue}
	memberActions   = slices.Concat(viewerActions, []Action{Create, Destroy, Exec, Lifecycle, Checkpoint, Configure, Expose, Policy, Images, Volumes})
	adminActions    = slices.Concat(memberActions, []Action{Audit, Admin})
	operatorActions = slices.Concat(adminActions, []Action{Metrics, Operate})

	actionsByRole = map[Role][]Action{RoleViewer: viewerActions, RoleMember: memberActions, RoleAdmin: adminActions}

	// sharedActions bear on every machine of an organization, so no token has them
	// that is held to some of its machines.
	sharedActions = []Action{Images, Audit, Admin}
	// ownActions are what a machine may do to itself, within its allowances.
	ownActions = []Action{Read, Exec, Lifecycle, Checkpoint, Create}
)

// ParseRole reads a role's name.
func ParseRole(text string) (Role, error) {
	role := Role(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(roles, role) {
		return "", fault.New(fault.Invalid, "there is no role %.40q; use admin, member or viewer", text)
	}
	return role, nil
}

func (r Role) below(other Role) bool { return slices.Index(roles, r) < slices.Index(roles, other) }

func lowerRole(a, b Role) Role {
	if a.below(b) {
		return a
	}
	return b
}

// keep returns the items for which wanted is true, and leaves list as it is.
func keep[T any](list []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !wanted(item) })
}

func joinActions(actions []Action) string {
	names := make([]string, len(actions))
	for i, action := range actions {
		names[i] = string(action)
	}
	return strings.Join(names, ", ")
}
