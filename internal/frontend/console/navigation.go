package console

import (
	"slices"

	"github.com/roostvm/roost/internal/auth"
)

// link leads to a page that needs an action.
type link struct {
	segment, title, icon string
	needs                auth.Action
}

type section struct {
	title string
	links []link
}

var sections = []section{
	{"", []link{{"machines", "Machines", "machine", auth.Read}, {"usage", "Usage", "chart", auth.Usage}}},
	{"Access", []link{{"tokens", "Tokens", "token", auth.Issue}, {"keys", "SSH keys", "key", auth.Issue}}},
	{"Organization", []link{
		{"members", "Members", "people", auth.Admin}, {"connectors", "Connectors", "plug", auth.Admin}, {"audit", "Audit log", "list", auth.Audit},
	}},
}

var machineTabs = []link{
	{"", "Overview", "chart", auth.Read},
	{"terminal", "Terminal", "terminal", auth.Exec},
	{"files", "Files", "folder", auth.Exec},
	{"services", "Services", "service", auth.Exec},
	{"ports", "Ports", "globe", auth.Read},
	{"egress", "Egress", "shield", auth.Read},
	{"history", "History", "fork", auth.Read},
}

// allowed returns the links that the visitor may follow.
func (r request) allowed(links []link) []link {
	return slices.DeleteFunc(slices.Clone(links), func(l link) bool { return !r.may(l.needs) })
}

func (r request) sections() (shown []section) {
	for _, s := range sections {
		if links := r.allowed(s.links); len(links) > 0 {
			shown = append(shown, section{s.title, links})
		}
	}
	return shown
}

// home is the first page that the visitor may see. If there is none, the list says why.
func (r request) home() link { return append(r.sections(), sections...)[0].links[0] }

// standing is the visitor's role.
func (r request) standing() string {
	if r.principal.Operator {
		return "operator"
	}
	return string(r.principal.Role)
}
