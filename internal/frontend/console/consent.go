package console

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/console/ui"
	"github.com/roostvm/roost/internal/oauth"
	"github.com/roostvm/roost/internal/relay"
)

// What the consent page suggests.
const (
	consentPrefix   = "mcp-"
	consentMachines = 10
	consentLifetime = "720h"
)

var consentLifetimes = []ui.Option{
	{Value: "1h", Text: "1 hour"}, {Value: "24h", Text: "1 day"}, {Value: "168h", Text: "7 days"},
	{Value: consentLifetime, Text: "30 days"}, {Value: "2160h", Text: "90 days"}, {Value: "8760h", Text: "1 year"},
}

// consentRoutes are the page of oauth.ConsentPath in each organization. The client's
// request stays in their query.
func (c *console) consentRoutes() []route {
	return []route{{"GET /consent", c.askConsent}, {"POST /consent", c.answerConsent}}
}

func (r request) consentPath(org string) string { return pathIn(org, "consent") + "?" + r.URL.RawQuery }

// consentForm is a client's request, and what the visitor can give it.
type consentForm struct {
	oauth.Request
	writable                 bool
	prefix, labels, machines string
	sponsor                  auth.Principal
	// bound says that the grant would end with the token sponsor.
	bound bool
}

func (c *console) askConsent(w http.ResponseWriter, r request) error {
	asked, err := c.OAuth.ReadRequest(r.Request)
	if refusal, ok := errors.AsType[*oauth.Error](err); ok {
		return showAs(w, r, http.StatusBadRequest, consentRefused(refusal))
	} else if err != nil {
		return err
	}
	if asked.Problem != nil {
		return showAs(w, r, http.StatusBadRequest, consentMalformed(asked))
	}
	p := r.principal
	f := consentForm{
		Request: asked, writable: asked.Write && oauth.MayWrite(p), prefix: cmp.Or(p.Prefix, consentPrefix), labels: strings.Join(p.Labels, ", "),
		machines: strconv.Itoa(min(consentMachines, cmp.Or(p.MaxMachines, consentMachines))),
	}
	f.sponsor, f.bound = c.Tokens.Sponsor(p)
	return show(w, r, consentPage(r, f))
}

func (c *console) answerConsent(w http.ResponseWriter, r request) error {
	asked, err := c.OAuth.ReadRequest(r.Request)
	if refusal, ok := errors.AsType[*oauth.Error](err); ok {
		return fault.New(fault.Invalid, "%s", refusal.Description)
	} else if err != nil {
		return err
	}
	f := r.form()
	f.values = r.PostForm // the query is the client's, which must tick no box
	var to string
	switch source := relay.CallerAt(r.Request, r.principal, "").Source; f.text("answer") {
	case "deny":
		to = c.OAuth.Deny(asked, r.principal, source)
	case "allow":
		choice := readChoice(f)
		if err = f.err; err == nil {
			to, err = c.OAuth.Approve(r.Context(), asked, r.principal, source, choice)
		}
	default:
		err = cmp.Or(f.err, fault.New(fault.Invalid, "choose Allow or Deny"))
	}
	if err != nil {
		return err
	}
	if asked.Destination.Place == oauth.App { // which leaves the browser on this page
		w.Header().Set(locationHeader, to)
		return show(w, r, consentHandedOver(to))
	}
	return goTo(w, to, "")
}

func readChoice(f *form) oauth.Choice {
	c := oauth.Choice{
		Write: f.text("access") == "write", Policy: f.checked("policy"), Expose: f.checked("expose"),
		Prefix: f.text("prefix"), Labels: f.words("labels"), Lifetime: f.duration("lifetime", "the expiry"),
	}
	if c.Write { // or the field is hidden
		c.MaxMachines = f.count("machines", "the most machines")
	}
	return c
}

// placeOf says what a destination is, before its name.
func placeOf(d oauth.Destination) string {
	switch d.Place {
	case oauth.Program:
		return "a program on this computer, at"
	case oauth.App:
		return "the app on this computer that opens"
	case oauth.Machine:
		return "a machine of this server, at"
	default:
		return "the website"
	}
}
