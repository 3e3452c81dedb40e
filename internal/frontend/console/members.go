package console

import (
	"errors"
	"net/http"
	"slices"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
)

func (c *console) memberRoutes() []route {
	return []route{
		{"GET /members", listMembers},
		{"GET /new-member", askNewMember},
		{"POST /members", addMember},
		{"GET /members/{email}/role", memberPart(roleDialog)},
		{"POST /members/{email}/role", setRole},
		{"GET /members/{email}/remove", memberPart(removeMemberDialog)},
		{"POST /members/{email}/remove", removeMember},
	}
}

type roleChoice struct {
	role           client.Role
	title, summary string
}

// roleChoices are in rising order.
var roleChoices = []roleChoice{
	{client.RoleViewer, "Viewer", "Sees machines from outside."},
	{client.RoleMember, "Member", "Makes machines, and works in every one."},
	{client.RoleAdmin, "Admin", "Also manages members, connectors, webhooks and defaults, and reads the audit log."},
}

func roleTitle(role client.Role) string {
	if i := slices.IndexFunc(roleChoices, func(c roleChoice) bool { return c.role == role }); i >= 0 {
		return roleChoices[i].title
	}
	return string(role)
}

func listMembers(w http.ResponseWriter, r request) error {
	all, err := r.api.Members(r.Context())
	if err != nil {
		return err
	}
	return show(w, r, membersPage(r, newRoster(r, "members", all, func(m client.Member) []string { return []string{m.Email, string(m.Role)} })))
}

func askNewMember(w http.ResponseWriter, r request) error { return show(w, r, newMemberDialog(r)) }

func memberPart(draw func(request, client.Member) templ.Component) handler {
	return func(w http.ResponseWriter, r request) error {
		all, err := r.api.Members(r.Context())
		if err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(m client.Member) bool { return m.Email == r.PathValue("email") })
		if i < 0 {
			return fault.New(fault.NotFound, "that is no longer a member; load the page again")
		}
		return show(w, r, draw(r, all[i]))
	}
}

func addMember(w http.ResponseWriter, r request) error {
	f := r.form()
	if f.err != nil {
		return f.err
	}
	m, err := r.api.AddMember(r.Context(), f.text("email"), client.Role(f.text("role")))
	if errors.Is(err, client.ErrConflict) { // whose message leads to the command line
		return fault.New(fault.Conflict, "%s is a member already; to change their role, use the menu in their row", f.text("email"))
	} else if err != nil {
		return err
	}
	return done(w, "Added "+m.Email+" with the role "+string(m.Role)+".")
}

func setRole(w http.ResponseWriter, r request) error {
	m, err := r.api.SetRole(r.pastSignIn(), r.PathValue("email"), client.Role(r.form().text("role")))
	if err != nil {
		return err
	}
	notice := m.Email + " has the role " + string(m.Role) + "."
	if m.UserID == r.principal.UserID && m.Role != client.RoleAdmin {
		return goTo(w, r.path("machines"), notice) // this page is closed to them now
	}
	return done(w, notice)
}

func removeMember(w http.ResponseWriter, r request) error {
	email := r.PathValue("email")
	if err := r.api.RemoveMember(r.pastSignIn(), email); err != nil {
		return err
	}
	return done(w, "Removed "+email+", and revoked their tokens. Their machines stay.")
}
