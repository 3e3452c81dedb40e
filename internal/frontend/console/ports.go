package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

const shownPorts = 100

func (c *console) portRoutes() []route {
	return []route{
		{"GET " + one + "/ports", tab("ports", showPorts)},
		{"GET " + one + "/ports/access", part(accessDialog)},
		{"POST " + one + "/ports/access", setAccess},
		{"GET " + one + "/ports/share", part(shareDialog)},
		{"POST " + one + "/ports/share", createShare},
		{"POST " + one + "/ports/share/{id}/revoke", revokeShare},
		{"GET " + one + "/ports/publish", part(publishDialog)},
		{"POST " + one + "/ports/publish", publishPort},
		{"POST " + one + "/ports/publish/{port}/revoke", revokePort},
	}
}

// openings are the ways into a machine from outside.
type openings struct {
	// listening is known only if asked is set. To ask would wake a sleeping machine.
	asked     bool
	listening []client.Port
	// shares is nil for a visitor who may not see them.
	shares    []client.Share
	published []client.PublishedPort
}

func showPorts(r request, m client.MachineInfo) (_ templ.Component, err error) {
	o := openings{asked: m.State == client.Running && r.may(auth.Exec)}
	if o.asked {
		if o.listening, err = r.machine().Ports(r.Context()); err != nil {
			return nil, err
		}
		slices.SortStableFunc(o.listening, func(a, b client.Port) int { return cmp.Compare(a.Port, b.Port) })
		o.listening = slices.CompactFunc(o.listening, func(a, b client.Port) bool { return a.Port == b.Port })
	}
	if mayExpose(r, m) {
		if o.shares, err = r.machine().Shares(r.Context()); err != nil {
			return nil, err
		}
	}
	o.published, err = r.machine().PublishedPorts(r.Context())
	return portsTab(r, m, o), err
}

func mayExpose(r request, m client.MachineInfo) bool {
	return r.may(auth.Expose) && (accessOf(m) != "admins" || r.principal.Role == auth.RoleAdmin)
}

const publicAccess = "public"

// access is who opens a machine's main URL.
type access struct{ value, title, summary string }

var accesses = []access{
	{"admins", "Admins", "Only the organization's admins, once signed in."},
	{"members", "Members", "The organization's members and admins, once signed in."},
	{"org_users", "Members and viewers", "Everyone in the organization, once signed in."},
	{publicAccess, "Public", "Anyone, with no sign-in. Their requests wake the machine."},
}

func accessOf(m client.MachineInfo) string {
	return cmp.Or(m.URLSettings.PrivateAccess, "members")
}

func mainAccess(m client.MachineInfo) access {
	value := accessOf(m)
	if m.URLSettings.Auth == client.URLPublic {
		value = publicAccess
	}
	return accesses[max(0, slices.IndexFunc(accesses, func(a access) bool { return a.value == value }))]
}

func setAccess(w http.ResponseWriter, r request) error {
	settings := client.URLSettings{Auth: client.URLPrivate, PrivateAccess: r.form().text("access")}
	if settings.PrivateAccess == publicAccess {
		settings = client.URLSettings{Auth: client.URLPublic}
	}
	m, err := r.machine().SetURLSettings(r.Context(), settings)
	if err != nil {
		return err
	}
	return done(w, "Who opens the URL: "+mainAccess(m).title+".")
}

func createShare(w http.ResponseWriter, r request) error {
	f := r.form()
	options := client.ShareOptions{Port: f.count("port", "The port"), Duration: f.duration("duration", "The time")}
	if f.err != nil {
		return f.err
	}
	share, err := r.machine().CreateShare(r.Context(), options)
	if err != nil {
		return err
	}
	return show(w, r, shareSheet(share))
}

func revokeShare(w http.ResponseWriter, r request) error {
	if err := r.machine().RevokeShare(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	return done(w, "Revoked the link.")
}

func publishPort(w http.ResponseWriter, r request) error {
	f := r.form()
	port, options := f.count("port", "The port"), client.PublishOptions{HostAddress: f.text("address"), HostPort: f.count("host_port", "The host's port")}
	if f.err != nil {
		return f.err
	}
	published, err := r.machine().PublishPort(r.Context(), port, options)
	if err != nil {
		return err
	}
	return done(w, "Published at "+published.Host()+".")
}

func revokePort(w http.ResponseWriter, r request) error {
	port, err := strconv.Atoi(r.PathValue("port"))
	if err != nil {
		return fault.New(fault.NotFound, "no such port is published")
	}
	if err := r.machine().RevokePort(r.Context(), port); err != nil {
		return err
	}
	return done(w, "Closed the port.")
}
