package ingress

import (
	_ "embed" // for the page's template
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// page is an answer of roost's own.
type page struct {
	status int
	// closedPort is the one that nothing listens on, if that is what is wrong.
	closedPort     int
	Title, Message string
	// Links follow Caption.
	Caption string
	Links   []link
	// Command is what the reader might run next.
	Command string

	SingleSignOn      *singleSignOn
	AskToken, AskCode bool
	Problem           string // with what was typed
	Consent           *consent
	SignOut           string // the path of the button, if there is one
}

type link struct{ Text, URL, Note string }

var pageByKind = map[fault.Kind]page{
	fault.Unauthorized: {status: http.StatusUnauthorized, Title: "No access"},
	fault.Forbidden:    {status: http.StatusForbidden, Title: "No access"},
	fault.NotFound:     {status: http.StatusNotFound, Title: "No such machine"},
	fault.Conflict:     {status: http.StatusConflict, Title: "The machine cannot answer"},
}

// explain logs the errors whose own words may hold details of the host.
func (in *Ingress) explain(r *http.Request, err error) page {
	e, ok := errors.AsType[*fault.Error](err)
	if !ok {
		if r.Context().Err() == nil {
			in.Log.Error("a request to a URL failed", "host", r.Host, "error", err)
		}
		return page{status: http.StatusInternalServerError, Title: "The server failed", Message: "Its log has the cause."}
	}
	p, ok := pageByKind[e.Kind]
	if !ok {
		p = page{status: http.StatusServiceUnavailable, Title: "The machine cannot answer"}
	}
	p.Message = e.Message
	return p
}

// explainSignIn is explain for the steps of a sign-in, where the fault is the visitor's
// and not a machine's.
func (in *Ingress) explainSignIn(r *http.Request, err error) page {
	p := in.explain(r, err)
	switch fault.KindOf(err) {
	case fault.Invalid:
		p.status = http.StatusBadRequest
	case fault.OverLimit:
		p.status = http.StatusTooManyRequests
	default:
	}
	return p
}

func (in *Ingress) showError(w http.ResponseWriter, r *http.Request, err error) {
	in.explain(r, err).show(w, r)
}

// show writes the page as HTML for a browser, and as text for anyone else.
func (p page) show(w http.ResponseWriter, r *http.Request) {
	if strings.Contains(r.Header.Get("Accept"), "text/html") {
		p.showHTML(w)
		return
	}
	p.begin(w, "text/plain")
	fmt.Fprintf(w, "roost: %s. %s\n", p.Title, p.Message)
	if p.Caption != "" {
		fmt.Fprintln(w, p.Caption)
	}
	for _, l := range p.Links {
		fmt.Fprintln(w, " ", l.Text, l.URL)
	}
	if p.Command != "" {
		fmt.Fprintln(w, "Try:", p.Command)
	}
}

func (p page) showHTML(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	p.begin(w, "text/html")
	_ = pageTemplate.Execute(w, p) // fails only if the client has left
}

func (p page) begin(w http.ResponseWriter, kind string) {
	h := w.Header()
	h.Set("Content-Type", kind+"; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	if p.status == http.StatusUnauthorized {
		h.Set("WWW-Authenticate", `Bearer realm="roost"`)
	}
	w.WriteHeader(p.status)
}

// redirect leaves the path as it is, which http.Redirect would tidy.
func redirect(w http.ResponseWriter, to string, status int) {
	h := w.Header()
	h.Set("Location", to)
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(status)
}
