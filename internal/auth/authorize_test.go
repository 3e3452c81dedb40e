package auth

import (
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

func outcome(err error) string {
	if err == nil {
		return "y"
	}
	return map[fault.Kind]string{fault.Forbidden: "n", fault.NotFound: "-"}[fault.KindOf(err)]
}

func TestTargets(t *testing.T) {
	m := newTeam(t)
	limited := func(l Limits) Principal { return m.issue(m.operator, TokenOptions{Role: RoleAdmin, Limits: l}) }
	columns := []Principal{
		m.now(Principal{TokenID: adminID}),
		m.member("admin@example.com", RoleAdmin), m.member("member@example.com", RoleMember), m.member("viewer@example.com", RoleViewer),
		limited(Limits{Prefix: "ci-"}), limited(Limits{Labels: []string{"a"}}), limited(Limits{Actions: []Action{Visit, Create}}),
		m.issue(m.now(Principal{TokenID: adminID}), TokenOptions{Role: RoleAdmin}),
	}
	web := func(access string, port int) Target {
		return Target{Kind: OnMachine, Name: "web", Labels: []string{"a"}, PrivateAccess: access, Port: port}
	}
	for _, row := range []struct {
		action Action
		target Target
		// y is allowed, n refused and - not found, for: the operator; an admin, a member and
		// a viewer; tokens limited by prefix, by label and by action; another organization.
		want string
	}{
		{Visit, web("", 0), "y yyn -yy -"},
		{Visit, web("members", 0), "y yyn -yy -"},
		{Visit, web("org_users", 0), "y yyy -yy -"},
		{Visit, web("admins", 0), "y ynn -yy -"},
		{Visit, web("org_users", 3000), "y yyn -yn -"},
		{Expose, web("admins", 0), "y ynn -yn -"},
		{Expose, Target{Kind: OnHost}, "y nnn nnn -"},
		{Create, Target{Kind: OnNewMachine, Name: "ci-1"}, "y yyn yny -"},
		{Create, Target{Kind: OnNewMachine, Name: "web", Labels: []string{"b", "a"}}, "y yyn nyy -"},
		{Create, Target{Kind: OnNewMachine, Name: "ci-1", Labels: []string{"a"}, GainsConnector: true}, "y yyn nnn -"},
		{Volumes, Target{Kind: OnVolume, Name: "ci-data"}, "y yyn y-n -"},
		{Volumes, Target{Kind: OnVolume, Name: "data"}, "y yyn --n -"},
		{Volumes, Target{Kind: OnNewVolume, Name: "data"}, "y yyn nnn -"},
		{Read, Target{Kind: OnTemplate, Name: "golden"}, "y yyy --n -"},
		{Policy, Target{Kind: OnShared}, "y yyn nnn -"},
	} {
		row.target.Org = "acme"
		var got string
		for i, p := range columns {
			if i%3 == 1 {
				got += " "
			}
			got += outcome(p.Authorize(row.action, row.target))
		}
		if got != row.want {
			t.Errorf("%s on %+v: got %s, want %s", row.action, row.target, got, row.want)
		}
		wantFault(t, Principal{}.Authorize(row.action, row.target), fault.Unauthorized, "")
	}
}

func TestAMachineForksWhileItsMakerMayCreate(t *testing.T) {
	m := newTeam(t)
	dev := m.member("dev@example.com", RoleMember)
	copied := Target{Kind: OnNewMachine, Org: "acme", Name: "web-1"}
	inside := func(token string) Principal { return m.Inside(Self{Org: "acme", Name: "web", CreatorToken: token}) }
	check(t, inside("").Authorize(Create, copied)) // from before machines recorded their token
	check(t, inside(dev.TokenID).Authorize(Create, copied))
	for _, action := range []Action{Policy, Expose, Configure, Destroy, Issue, Admin} {
		wantFault(t, inside(adminID).Authorize(action, Target{}), fault.Forbidden, "from outside")
	}
	gaining := copied
	gaining.GainsConnector = true
	wantFault(t, inside(adminID).Authorize(Create, gaining), fault.Forbidden, "connector")

	m.setRole("dev@example.com", RoleViewer)
	wantFault(t, inside(dev.TokenID).Authorize(Create, copied), fault.Forbidden, "may no longer")
	check(t, m.RemoveMember(t.Context(), m.operator, "dev@example.com"))
	wantFault(t, inside(dev.TokenID).Authorize(Create, copied), fault.Forbidden, "revoked")
	check(t, inside(dev.TokenID).Authorize(Checkpoint, Target{Kind: OnMachine, Name: "web"}))
}
