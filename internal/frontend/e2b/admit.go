package e2b

import (
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
)

// keyPrefix goes before the hex of a token, for the SDKs that check a key's form.
const keyPrefix = "e2b_"

// serve admits, counts and audits a route's requests.
func (a *api) serve(rt route) http.Handler {
	method, path, _ := strings.Cut(rt.pattern, " ")
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r := request{Request: req, trail: a.newTrail(rt)}
		answer := &timedWriter{ResponseWriter: w, began: time.Now(), answered: func(status int, took time.Duration) {
			if a.Metrics != nil && !forward.Answered(req.Context()) {
				a.Metrics.Request(method, path, status, took)
			}
		}}
		defer a.Journal.Hold()()
		defer r.trail.End()
		defer forward.Disown(req.Context(), r.trail.Trail)
		err := a.toIssuer(rt, answer, r)
		if err == nil {
			err = a.admit(rt, &r)
		}
		if err == nil {
			err = a.placed(rt, answer, r, func(w http.ResponseWriter, r request) error {
				defer r.trail.StartIfLong()()
				return a.Guard.While(w, r.Request, r.principal, r.sandbox.Info, func(w http.ResponseWriter, req *http.Request) error {
					r.Request = req
					return rt.handle(w, r)
				})
			})
		}
		if err == nil || errors.Is(err, forward.ErrAnswered) {
			r.trail.succeed()
			return
		}
		f := a.explain(req, err)
		r.trail.fail(f)
		f.write(answer, rt.namedCodes)
	})
}

// admit finds the request's principal and its sandbox, and authorizes the route's action.
func (a *api) admit(rt route, r *request) (err error) {
	identify := rt.admit
	if identify == nil {
		identify = a.byKey
	}
	if r.principal, err = identify(r.Request); err != nil {
		return err
	}
	r.trail.begin(*r)
	if !strings.Contains(rt.pattern, "{sandbox}") {
		return r.principal.Authorize(rt.action, auth.Target{})
	}
	id := r.PathValue("sandbox")
	r.sandbox, err = a.Sandboxes.Authorize(r.Context(), r.principal, rt.action, id)
	if r.sandbox.Name != "" {
		r.aboutMachine(r.sandbox.Name)
	} else if _, missing := a.Sandboxes.Locate(r.Context(), id); missing == nil {
		r.about(id)
		r.trail.refuse() // it is there, and hidden
	}
	return err
}

// keyOf returns the API key. E2B's command line sends some requests with a bearer token instead.
func keyOf(r *http.Request) string {
	key := r.Header.Get("X-API-Key")
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); key == "" && strings.EqualFold(scheme, "Bearer") {
		key = strings.TrimSpace(token)
	}
	return key
}

func (a *api) byKey(r *http.Request) (auth.Principal, error) {
	key := keyOf(r)
	if key == "" {
		return auth.Principal{}, fault.New(fault.Unauthorized, "this request needs a roost token in the header X-API-KEY; for the SDKs' variables, run: roost e2b env")
	}
	if digits, ok := strings.CutPrefix(key, keyPrefix); ok {
		if token, err := hex.DecodeString(digits); err == nil {
			key = string(token)
		}
	}
	p, err := a.Tokens.Check(r.Context(), key)
	if err != nil && !auth.IsToken(key) {
		err = fault.New(fault.Unauthorized, "the API key is not one of this server's, and E2B's own keys do not work here; for the SDKs' variables, run: roost e2b env")
	}
	return p, err
}

// timedWriter tells when an answer begins, since a download may take long to end.
type timedWriter struct {
	http.ResponseWriter
	began    time.Time
	answered func(status int, took time.Duration)
	begun    bool
}

func (w *timedWriter) begin(status int) {
	if !w.begun {
		w.begun = true
		w.answered(status, time.Since(w.began))
	}
}

func (w *timedWriter) WriteHeader(status int) {
	w.begin(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *timedWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

// Unwrap is for http.ResponseController.
func (w *timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
