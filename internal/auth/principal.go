package auth

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/journal"
)

// Principal is who asks, with what they could do when their token was checked.
// Its slices are shared, and must not be changed. The zero value may do nothing.
type Principal struct {
	// Org is the organization in which it acts.
	Org string
	// Name and TokenID are the token's.
	Name, TokenID string
	// UserID and Email are empty for a token that is nobody's.
	UserID, Email string
	Role          Role
	// Operator is set for those who run the server.
	Operator bool
	// Limits.Actions has all that it may do, whatever it is that rules out the rest.
	Limits
	// Expires is zero for a token that does not expire.
	Expires time.Time
	// Machine is the name of a machine that asks on its own socket. The token and the
	// user are then those that made it.
	Machine string

	hash  string
	valid context.Context
	// maker is, for a machine, the holder of the token that made it, if that still counts.
	maker *Principal
}

// Limits narrows what a token's role allows. It is stored as JSON.
type Limits struct {
	// Actions are all that it may do. None means all of its role's.
	Actions []Action `json:"actions,omitempty"`
	// Prefix is how the names of its machines, volumes and templates start.
	Prefix string `json:"prefix,omitempty"`
	// Labels must all be on a machine.
	Labels []string `json:"labels,omitempty"`
	// MaxMachines bounds the machines that it and the tokens it makes have made,
	// with their forks. Zero means no bound.
	MaxMachines int `json:"max_machines,omitempty"`
}

// Scoped reports whether some of the organization's machines may be hidden.
func (l Limits) Scoped() bool { return l.Prefix != "" || len(l.Labels) > 0 }

// Sees reports whether a machine of the principal's organization is within its scope.
func (p Principal) Sees(name string, labels []string) bool {
	if p.Org == "" || p.Machine != "" && name != p.Machine {
		return false
	}
	return strings.HasPrefix(name, p.Prefix) && !slices.ContainsFunc(p.Labels, func(label string) bool { return !slices.Contains(labels, label) })
}

// May reports whether Authorize allows an action in the principal's organization.
func (p Principal) May(action Action) bool { return p.Authorize(action, Target{}) == nil }

// Valid returns a context that ends when the token is revoked or expires, or its
// role is lowered. Its cause is a fault that says which.
func (p Principal) Valid() context.Context {
	if p.valid == nil {
		return context.Background()
	}
	return p.valid
}

// Actor is the principal as the audit log names it.
func (p Principal) Actor() journal.Actor {
	return journal.Actor{UserID: p.UserID, Email: p.Email, Token: p.Name, TokenID: p.TokenID, Machine: p.Machine, Operator: p.Operator}
}

// Bond is what a credential that stands on the principal's token is derived from. Unlike
// the id, it changes when the admin token is rotated.
func (p Principal) Bond() string { return p.hash }

// shareBond is the hash of the token that the principal's share links end with.
// Those of the admin token outlast its rotation.
func (p Principal) shareBond() string {
	if isAdmin(p.TokenID) {
		return ""
	}
	return p.hash
}
