package ingress

import (
	"fmt"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/login"
)

const terminalTitle = "Approve a login"

// consent says what a terminal would be granted, and asks.
type consent struct {
	login.Request
	Email, Lifetime string
	Members         []auth.Member
	// Browser is the browser's address, if it is not the terminal's.
	Browser string
}

func codeForm(members []auth.Member) page {
	return page{status: http.StatusOK, Title: terminalTitle, Message: "You are signed in as " + members[0].Email + ".", AskCode: true}
}

// proven answers the request itself if it returns no membership.
func (in *Ingress) proven(w http.ResponseWriter, r *http.Request) []auth.Member {
	members := in.SignIn.Service.Proven(in.cookie(r, proofCookie))
	if len(members) > 0 {
		return members
	}
	p := page{status: http.StatusOK, Title: terminalTitle, Message: "Sign in, and then type the code that your terminal shows."}
	if r.Method == http.MethodPost {
		p.status = http.StatusUnauthorized
	}
	if p.SingleSignOn = in.offerSingleSignOn(auth.LoginPath); p.SingleSignOn == nil {
		p.Message, p.Command = "This server has no single sign-on. Get a token from its operator, and run:", "roost login --with-token "+in.Site.OwnURL()
	}
	p.showHTML(w)
	return nil
}

func (in *Ingress) showLogin(w http.ResponseWriter, r *http.Request) {
	if members := in.proven(w, r); members != nil {
		codeForm(members).showHTML(w)
	}
}

func (in *Ingress) answerLogin(w http.ResponseWriter, r *http.Request) {
	members := in.proven(w, r)
	if members == nil {
		return
	}
	service, code := in.SignIn.Service, r.PostFormValue("code")
	from, p := service.Source(r), page{status: http.StatusOK}
	var err error
	switch r.PostFormValue("answer") {
	case "approve":
		err = service.Approve(from, members, code, r.PostFormValue("org"))
		p.Title, p.Message = "Approved", "Go back to your terminal. To undo this, run: roost logout"
	case "deny":
		err = service.Deny(from, members, code)
		p.Title, p.Message = "Denied", "The terminal gets no token."
	default:
		c := consent{Email: members[0].Email, Lifetime: inWords(service.TokenLifetime())}
		if c.Request, c.Members, err = service.Review(from, members, code); c.Source != from {
			c.Browser = from.String()
		}
		p.Title, p.Consent = "Give this terminal your access?", &c
	}
	switch {
	case err != nil:
		failure := in.explainSignIn(r, err)
		p = codeForm(members)
		p.status, p.Problem = failure.status, failure.Message
	case p.Consent == nil:
		in.clearCookie(w, proofCookie)
	}
	p.showHTML(w)
}

func inWords(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d.Round(day)/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d.Round(time.Hour)/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d.Round(time.Minute)/time.Minute)
	}
	return fmt.Sprintf("%d seconds", d/time.Second)
}
