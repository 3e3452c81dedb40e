package auth

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

// Kind says what sort of thing a Target is.
type Kind int

// The kinds of target.
const (
	// OnOrg leaves the decision to the action. The caller filters what it shows by Sees.
	OnOrg Kind = iota
	// OnMachine is a machine that exists.
	OnMachine
	// OnNewMachine is a machine as a create, a fork or a change of labels would leave it.
	OnNewMachine
	// OnVolume is a volume, whether it exists or not.
	OnVolume
	// OnNewVolume is a volume that is to be made.
	OnNewVolume
	// OnTemplate is an image that holds a machine's data.
	OnTemplate
	// OnShared is something that reaches, or tells of, machines whatever their names and labels.
	OnShared
	// OnHost is an address or a port of the host that the caller has chosen.
	OnHost
	// OnMember is a membership that is to get, or to lose, Role.
	OnMember
)

// The values of a machine's private_access.
const (
	accessAdmins   = "admins"
	accessOrgUsers = "org_users"
)

// Target is what an action is done to. The zero value is the principal's organization.
type Target struct {
	Kind Kind
	// Org is empty for the principal's own.
	Org    string
	Name   string
	Labels []string
	// PrivateAccess is a machine's setting, and Port that of a visit, with 0 for the main URL.
	PrivateAccess string
	Port          int
	// Until is when a share link would end.
	Until time.Time
	// GainsConnector says that a new machine's name or labels give it a connector that
	// neither its source nor the principal's own prefix and labels would.
	GainsConnector bool
	Role           Role
}

// Authorize decides whether the principal may do something, and nothing else does.
// What is outside its organization or scope gets the fault of a thing that does
// not exist, and any other refusal is of the kind Forbidden. It reads no database.
func (p Principal) Authorize(action Action, t Target) error {
	if err := context.Cause(p.Valid()); err != nil {
		return err
	}
	if p.Org == "" {
		return errUnknownToken
	}
	if p.Machine != "" && t.Kind == OnNewMachine {
		return p.checkCopy(action, t)
	}
	if err := cmp.Or(p.checkSight(t), p.checkAction(action)); err != nil {
		return err
	}
	switch t.Kind {
	case OnMachine:
		return p.checkURL(action, t)
	case OnNewMachine, OnNewVolume:
		return p.checkNew(t)
	case OnShared:
		if p.Scoped() {
			return forbid("this bears on machines outside the token's prefix and labels; use a token without those limits")
		}
	case OnHost:
		if !p.Operator {
			return forbid("only the server's operator may choose the host's address or port; leave both out for a free port on loopback, or use roost proxy")
		}
	case OnMember:
		// Or it could make a member of itself, sign in, and do more.
		if lacking := keep(actionsByRole[t.Role], func(a Action) bool { return !slices.Contains(p.Actions, a) }); len(lacking) > 0 {
			return forbid("the role %s has actions that this token lacks (%s), so it cannot give or take that role", t.Role, joinActions(lacking))
		}
	}
	return nil
}

func forbid(format string, args ...any) error { return fault.New(fault.Forbidden, format, args...) }

// checkSight answers in the words that are used for what is missing.
func (p Principal) checkSight(t Target) error {
	own := t.Org == "" || t.Org == p.Org || p.Operator
	switch hidden := !own || !p.Sees(t.Name, t.Labels); {
	case t.Kind == OnMachine && hidden:
		return fault.New(fault.NotFound, "there is no machine %.80q; run: roost list", t.Name)
	case t.Kind == OnVolume && hidden:
		return fault.New(fault.NotFound, "there is no volume %.80q; run: roost volume list", t.Name)
	case t.Kind == OnTemplate && hidden:
		return fault.New(fault.NotFound, "there is no image %.255q; to fetch one from a registry, run: roost image pull REF; to see those here, run: roost image list", t.Name)
	case !own:
		return errNoOrg(t.Org)
	}
	return nil
}

func (p Principal) checkAction(action Action) error {
	switch {
	case action == Identify || slices.Contains(p.Actions, action):
		return nil
	case p.Machine != "":
		return forbid("a machine cannot do this to itself; it is done from outside, with a token that has the action %q", action)
	case action == Operate:
		return forbid("only the server's operator may do this; its token is admin.token in the data directory")
	case action == Metrics:
		return forbid("the figures of the whole server need a token that its operator has made with: roost token create NAME --action metrics")
	case !slices.Contains(actionsByRole[p.Role], action):
		return forbid("this needs the action %q, which the role %s does not have; ask an admin of %s", action, p.Role, p.Org)
	case p.Scoped() && slices.Contains(sharedActions, action):
		return forbid("this needs the action %q, which bears on the whole organization; use a token that is not limited by prefix or label", action)
	}
	return forbid("this needs the action %q, which the token %q does not have; run: roost whoami", action, p.Name)
}

// checkURL applies a machine's private_access.
func (p Principal) checkURL(action Action, t Target) error {
	switch {
	case action != Visit && action != Expose:
	case t.PrivateAccess == accessAdmins && p.Role != RoleAdmin:
		return forbid("the URLs of %q are for admins, and only they may open or share them", t.Name)
	case !p.Expires.IsZero() && t.Until.After(p.Expires):
		return forbid("this token expires at %s, and a link that it makes cannot outlive it; ask for a shorter time", p.Expires.Format(time.RFC3339))
	case action == Visit && t.Port != 0 && !slices.Contains(p.Actions, Exec):
		return forbid("a port's URL reaches any server in the machine, so it needs the action %q; ask for a share link", Exec)
	case action == Visit && p.Role == RoleViewer && t.PrivateAccess != accessOrgUsers:
		return forbid("a viewer opens only the URLs whose private_access is %s; ask for that, or for a share link", accessOrgUsers)
	}
	return nil
}

func (p Principal) checkNew(t Target) error {
	switch {
	case !p.Sees(t.Name, p.Labels):
		return forbid("this token is limited to names that start with %q, and %.80q does not", p.Prefix, t.Name)
	case !p.Sees(t.Name, t.Labels) && t.Kind == OnNewVolume:
		return forbid("this token is limited by label, and volumes have none; use a token that is limited by prefix alone")
	case !p.Sees(t.Name, t.Labels):
		return forbid("this token is limited to machines with the labels %q, so %.80q must have them", p.Labels, t.Name)
	case t.GainsConnector && (p.Scoped() || !slices.Contains(p.Actions, Policy)):
		return forbid("that name or label would give %.80q a connector, which takes a token with the action %q and no limit by prefix or label; "+
			"choose another", t.Name, Policy)
	}
	return nil
}

// checkCopy decides a fork from inside, which a machine does on behalf of the token that made it.
func (p Principal) checkCopy(action Action, t Target) error {
	const wayOut = "fork it from outside, with: roost fork"
	switch {
	case p.maker == nil:
		return forbid("the token that made %q has been revoked or has expired, so the machine cannot copy itself; %s", p.Machine, wayOut)
	case t.GainsConnector:
		return forbid("the name %.80q would give the copy a connector that its source lacks; choose another", t.Name)
	case p.maker.Authorize(action, t) != nil:
		return forbid("the token that made %q may no longer make such machines, so the machine cannot copy itself; %s", p.Machine, wayOut)
	}
	return nil
}
