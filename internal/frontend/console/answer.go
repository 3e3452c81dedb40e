package console

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
)

// The script takes a page, a part of one or a dialog as HTML; the end of an action as
// these headers; and a refusal as text, which it shows beside what was typed.
const (
	locationHeader = "Roost-Location"
	noticeHeader   = "Roost-Notice"
)

// show answers with HTML. In answer to a form, that must be a dialog.
func show(w http.ResponseWriter, r request, c templ.Component) error {
	return showAs(w, r, http.StatusOK, c)
}

func showAs(w http.ResponseWriter, r request, status int, c templ.Component) error {
	var html bytes.Buffer
	if err := c.Render(r.Context(), &html); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // fails only if the browser has left
	return nil
}

// done ends an action. The page is drawn again, and shows the notice if there is one.
func done(w http.ResponseWriter, notice string) error {
	w.Header().Set(noticeHeader, url.PathEscape(notice))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// goTo is done, on another page.
func goTo(w http.ResponseWriter, path, notice string) error {
	w.Header().Set(locationHeader, path)
	return done(w, notice)
}

// problem is an error as the visitor may see it.
type problem struct {
	status  int
	message string
}

var statusByKind = map[fault.Kind]int{
	fault.Invalid:      http.StatusBadRequest,
	fault.Unauthorized: http.StatusUnauthorized,
	fault.Forbidden:    http.StatusForbidden,
	fault.NotFound:     http.StatusNotFound,
	fault.Gone:         http.StatusGone,
	fault.TooLarge:     http.StatusRequestEntityTooLarge,
	fault.OverLimit:    http.StatusTooManyRequests,
}

// explain logs the errors whose own words may hold details of the host.
func (r request) explain(err error) problem {
	if e, ok := errors.AsType[*client.Error](err); ok {
		return problem{cmp.Or(e.StatusCode, http.StatusConflict), e.Message}
	}
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return problem{cmp.Or(statusByKind[e.Kind], http.StatusConflict), e.Message}
	}
	if r.Context().Err() == nil {
		r.console.Log.Error("a request to the console failed", "route", r.Pattern, "error", err)
	}
	return problem{http.StatusInternalServerError, "the server failed; its log has the cause"}
}

func (p problem) title() string {
	switch p.status {
	case http.StatusNotFound:
		return "Not found"
	case http.StatusForbidden:
		return "No access"
	}
	return "That did not work"
}

func (r request) fail(w http.ResponseWriter, err error) {
	p := r.explain(err)
	if r.Header.Get(wantHeader) == wantsPage {
		page := problemPage(r, p)
		if p.status == http.StatusUnauthorized {
			page = signInPage(r)
		}
		if showAs(w, r, p.status, page) == nil {
			return
		}
	}
	http.Error(w, p.message, p.status)
}
