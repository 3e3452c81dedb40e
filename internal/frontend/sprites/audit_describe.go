package sprites

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/jsonapi"
)

// operation says how a route's requests appear in the audit log.
type operation struct {
	name string
	// query and body list the parameters and fields that are kept; nothing else is.
	// Each becomes a detail, unless a colon gives it another place: see take.
	query, body string
	// late is for a stream that names its target after it has begun.
	late bool
	// changes is for a GET that changes something.
	changes bool

	// These come from the route.
	onMachine bool
	wildcards []string
}

var pathParameter = regexp.MustCompile(`\{(\w+)(\.\.\.)?\}`)

// operationKey returns a route's key in operations, and its path without any machine.
func operationKey(rt route, via string) (key, path string) {
	path, onMachine := strings.CutPrefix(rt.path, one)
	if via == journal.ViaSocket {
		path, onMachine = strings.TrimPrefix(rt.path, "/v1"), true
	}
	if onMachine {
		return rt.method + " ~" + path, path
	}
	return rt.method + " " + path, path
}

// operationOf names a route that operations lacks after its path and its method.
func operationOf(rt route, via string) operation {
	key, path := operationKey(rt, via)
	op, listed := operations[key]
	if !listed {
		words := strings.FieldsFunc(pathParameter.ReplaceAllString(strings.TrimPrefix(path, "/v1"), ""), func(r rune) bool { return r == '/' })
		op.name = strings.Join(append(words, strings.ToLower(rt.method)), ".")
	}
	op.onMachine = strings.Contains(key, " ~")
	for _, match := range pathParameter.FindAllStringSubmatch(path, -1) {
		op.wildcards = append(op.wildcards, match[1])
	}
	return op
}

// describe fills in what a request's URL says.
func (op operation) describe(e *journal.Entry, r request, arguments bool) {
	if op.onMachine {
		e.Machine = r.PathValue("name")
	}
	for _, name := range op.wildcards {
		e.Target = r.PathValue(name) // the last is the subject
	}
	if op.query == "" && op.name != runCommand {
		return
	}
	p := jsonapi.ParseParams(r.URL.RawQuery)
	take(e, op.query, arguments, p.Get)
	if op.name != runCommand {
		return
	}
	// As getExec tells them apart.
	switch session := cmp.Or(p.Get("id"), p.Get("session_id")); {
	case r.Method != http.MethodPost && !wantsWebSocket(r):
		e.Operation = "session.list"
	case session != "":
		e.Operation, e.Target = "session.attach", session
	default:
		e.Target = programOf(cmp.Or(p.Get("path"), p.Get("cmd")))
		if argv := p.Values["cmd"]; arguments && len(argv) > 0 {
			e.Detail["arguments"] = jsonText(argv[1:])
		}
	}
}

// take puts the listed values in an entry. A place is machine, target, or the name
// of a detail. The details program, reference and arguments are rid of secrets.
func take(e *journal.Entry, list string, arguments bool, value func(name string) string) {
	for item := range strings.FieldsSeq(list) {
		name, place, _ := strings.Cut(item, ":")
		switch text := value(name); {
		case text == "", place == "arguments" && !arguments:
		case place == "machine":
			e.Machine = text
		case place == "target":
			e.Target = text
		case place == "program":
			e.Detail[place] = programOf(text)
		case place == "reference":
			e.Detail[place] = signIn.ReplaceAllString(text, "$1")
		default:
			e.Detail[cmp.Or(place, name)] = text
		}
	}
}

// signIn matches a name and a password before a registry's host.
var signIn = regexp.MustCompile(`(?s)^.*@([^@]*/)`)

// programOf keeps arguments and variables out, even of a whole command line that was
// given as the program.
func programOf(text string) string {
	if i := strings.IndexAny(text, " \t\r\n="); i >= 0 {
		return text[:i+1] + "…"
	}
	return text
}
