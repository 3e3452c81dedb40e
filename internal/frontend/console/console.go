// Package console serves the web console. docs/console.md describes it.
//
// Pages are drawn here, but a browser that navigates to one gets only a small document
// whose script then asks for the page with the sign-in's key. The key lives in the
// origin's storage and not in a cookie, because a cookie also goes to every other port
// of its host, and some of those lead into machines.
//
// A handler does its work through the API, as whoever is signed in, so it decides
// nothing about access. It asks what they may do only to leave out what would be refused.
package console

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/oauth"
	"github.com/roostvm/roost/internal/relay"
)

const (
	root = auth.ConsolePath
	// own leads the paths that are in no organization. None can have this name.
	own = root + "/-"
)

// Config is what the console serves.
type Config struct {
	Relay  *relay.Relay
	Router *forward.Router
	// Machines only tells when a page should be drawn again.
	Machines interface {
		Watch(func(machine.Change)) (stop func())
	}
	Tokens  *auth.Tokens
	Grants  *auth.Grants
	Entry   EntryConfig
	OAuth   *oauth.Service
	Version string       // of roost
	Log     *slog.Logger // nil means slog.Default
}

type console struct {
	Config
	tickets tickets
}

// handler returns an error only if it has not begun its answer.
type handler func(w http.ResponseWriter, r request) error

// route has a pattern of http.ServeMux, with a method.
type route struct {
	pattern string
	handle  handler
}

// orgRoutes are below /console/{org}, for those who are signed in there.
func (c *console) orgRoutes() []route {
	return slices.Concat(c.liveRoutes(), c.listRoutes(), c.machineRoutes(), c.portRoutes(), c.egressRoutes(),
		c.terminalRoutes(), c.shellLinkRoutes(), c.fileRoutes(), c.serviceRoutes(), c.historyRoutes(), c.usageRoutes(),
		c.tokenRoutes(), c.keyRoutes(), c.connectorRoutes(), c.memberRoutes(), c.auditRoutes(), c.consentRoutes())
}

// visitorRoutes have whole paths, and are for those who are signed in anywhere.
func (c *console) visitorRoutes() []route {
	return append(c.signedInRoutes(), route{"GET " + root, goHome}, route{"GET " + root + "/{$}", goHome}, route{"GET " + root + "/{org}", goHome},
		route{"GET " + oauth.ConsentPath, c.askConsent})
}

// openRoutes have whole paths, and answer the console's script without a sign-in.
func (c *console) openRoutes() []route { return c.signInRoutes() }

// plainRoutes have whole paths, and answer a browser itself, without a sign-in.
func (c *console) plainRoutes() []route {
	return []route{{auth.OpenConsoleAssets, serveAsset}, {auth.OpenConsoleDownload, onLeader(c.serveDownload)}}
}

// Before returns a handler that serves the console, and gives next every other request.
// It must not be given the requests for machines' hosts.
func Before(next http.Handler, config Config) http.Handler {
	config.Log = cmp.Or(config.Log, slog.Default())
	c, mux := &console{Config: config}, http.NewServeMux()
	for _, rt := range c.orgRoutes() {
		method, path, _ := strings.Cut(rt.pattern, " ")
		mux.Handle(method+" "+root+"/{org}"+path, c.serve(scripted(c.signedIn(sameMachine(rt.handle)))))
	}
	for _, rt := range c.visitorRoutes() {
		mux.Handle(rt.pattern, c.serve(scripted(c.signedIn(rt.handle))))
	}
	for _, rt := range c.openRoutes() {
		mux.Handle(rt.pattern, c.serve(scripted(rt.handle)))
	}
	for _, rt := range c.plainRoutes() {
		mux.Handle(rt.pattern, c.serve(rt.handle))
	}
	missing := c.serve(scripted(c.signedIn(noPage)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, pattern := mux.Handler(r); {
		case r.URL.Path == "/" && r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, root, http.StatusFound)
		case pattern != "":
			mux.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, root+"/"):
			missing.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (c *console) serve(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		protect(w.Header())
		r := request{Request: req, console: c}
		if err := h(w, r); err != nil {
			r.fail(w, err)
		}
	})
}

// onLeader is for the halves of a flow that lives in one server's memory.
func onLeader(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		if err := r.console.Router.ToLeader(w, r.Request); err != nil {
			return unlessAnswered(err)
		}
		return h(w, r)
	}
}

func unlessAnswered(err error) error {
	if errors.Is(err, forward.ErrAnswered) {
		return nil
	}
	return err
}

func goHome(w http.ResponseWriter, r request) error { return goTo(w, r.path(r.home().segment), "") }

func noPage(http.ResponseWriter, request) error {
	return fault.New(fault.NotFound, "the console has no such page")
}
