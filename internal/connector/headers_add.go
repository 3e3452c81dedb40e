package connector

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// openedHeaders are a machine's Headers in the clear, by pattern and then by name.
type openedHeaders struct {
	sealed string
	values map[string]map[string]string
}

// addition is what a machine's Headers give one request.
type addition struct {
	host string
	// rule is as it was written, and filled has the secrets' values in it.
	rule, filled map[string]string
	// secrets are the names of those, and hidden is what the answer must not show.
	secrets, hidden []string
}

// ruleFor returns the machine's present headers for a host, if it has any.
func (g *guest) ruleFor(host string) (map[string]string, error) {
	h := g.self().Headers
	pattern := h.patternFor(host)
	if pattern == "" {
		return nil, nil
	}
	opened := g.opened.Load()
	if opened == nil || opened.sealed != h.Sealed {
		text, err := g.cfg.Secrets.Open(headersOwner(g.org), h.Sealed)
		if err != nil {
			return nil, err
		}
		opened = &openedHeaders{sealed: h.Sealed}
		if json.Unmarshal(text, &opened.values) != nil {
			return nil, errors.New("a machine's headers are not JSON") // the cause would quote them
		}
		g.opened.Store(opened)
	}
	return opened.values[pattern], nil
}

// addHeaders gives a request the machine's headers for its host, if there are any.
// After an error the request must not be sent.
func (g *guest) addHeaders(r *http.Request, to address) (*addition, error) {
	if to.port != httpsPort {
		return nil, nil
	}
	rule, err := g.ruleFor(to.host)
	if err != nil || len(rule) == 0 {
		return nil, err
	} else if !takesCredential(r.Method) {
		return nil, fault.New(fault.Forbidden, "the method %.32q never gets them", r.Method)
	}
	a, room := &addition{host: to.host, rule: rule, filled: map[string]string{}}, maxHeaderBytes
	fill := func(placeholder string) string {
		stored, missing := g.findSecret(g.org, reference.FindStringSubmatch(placeholder)[1])
		if err = cmp.Or(err, missing); err != nil {
			return ""
		}
		var value string
		value, err = g.valueOf(stored)
		if room -= len(value); room < 0 {
			err = invalid("their secrets have over %d bytes", maxHeaderBytes)
		}
		if !slices.Contains(a.secrets, stored.Name) {
			a.secrets, a.hidden = append(a.secrets, stored.Name), append(a.hidden, value)
		}
		return value
	}
	for _, name := range slices.Sorted(maps.Keys(rule)) {
		a.filled[name] = reference.ReplaceAllStringFunc(rule[name], fill)
	}
	if err != nil {
		return nil, err
	}
	// Other literal values may be ordinary text, such as a media type, which answers repeat.
	if value, ok := a.filled["Authorization"]; ok {
		a.hidden = append(a.hidden, strings.TrimRight(value[strings.IndexByte(value, ' ')+1:], "="))
	}
	a.applyTo(r.Header)
	return a, nil
}

// applyTo also drops the guest's headers that some servers would take for the same.
func (a *addition) applyTo(h http.Header) {
	for name := range a.filled {
		maps.DeleteFunc(h, func(other string, _ []string) bool { return asCGI(other) == asCGI(name) })
	}
	for name, value := range a.filled {
		h.Set(name, value)
	}
}

// stillAdds reports whether the machine still has the rule, and its organization the secrets.
func (g *guest) stillAdds(a *addition) bool {
	if a == nil {
		return true
	}
	rule, err := g.ruleFor(a.host)
	return err == nil && maps.Equal(rule, a.rule) && !slices.ContainsFunc(a.secrets, func(name string) bool {
		_, err := g.findSecret(g.org, name)
		return err != nil
	})
}

// withoutHeaders answers a request for which addHeaders has failed.
func (s *session) withoutHeaders(w http.ResponseWriter, r *http.Request, err error) {
	message := "this request was not sent, since the headers for " + s.Host + " cannot be added: " + explain(err)
	switch fault.KindOf(err) {
	case fault.Forbidden:
		s.refuse(w, r, nil, http.StatusForbidden, "method_refused", message)
		return
	case fault.Internal:
		s.complaints.Do(func() { s.cfg.Log.Error("cannot add a machine's headers", "org", s.org, "error", err) })
	default:
	}
	s.recordFailure(r, nil, "no_credential")
	answerError(w, r, http.StatusBadGateway, "no_credential", message)
}
