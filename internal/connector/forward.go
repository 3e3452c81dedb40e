package connector

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network/egress"
)

// trip is a request on its way to an upstream.
type trip struct {
	to address
	// path is escaped.
	path string
	// choice is nil for a request that gets no credential, and note may say why.
	*choice
	note       string
	viaGateway bool
	// added is nil unless the machine has headers for the host.
	added *addition

	key string
	// mask is nil for a request that carries nothing to keep from the guest.
	mask *mask
}

func (t trip) connector() *entry {
	if t.choice == nil {
		return nil
	}
	return t.entry
}

var (
	errRevoked  = errors.New("the connector no longer allows the request")
	errEchoed   = errors.New("it sent the credential back")
	errEncoding = errors.New("it compressed its answer in a way that was not asked for")
)

// forward sends a request on and its answer back. It follows no redirect.
func (s *session) forward(w http.ResponseWriter, r *http.Request, t trip) {
	out := newAnswer(w, r)
	defer out.finish()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	request := r.WithContext(ctx)
	request.Body = out.upload

	if t.choice != nil || t.added != nil {
		release, ok := s.hold(&use{org: s.org, allowed: func() bool { return s.stillAllows(t.choice) && s.stillAdds(t.added) }, cut: func() {
			cancel(errRevoked)
			out.cut()
		}})
		defer release()
		err := errRevoked
		if ok {
			err = s.arm(ctx, &t)
		}
		if err != nil {
			s.withoutKey(out, request, t, err)
			return
		}
		out.mask = t.mask
	}
	proxy := &httputil.ReverseProxy{
		Transport: s.transport, ErrorLog: quiet, Rewrite: t.rewrite,
		ModifyResponse: func(resp *http.Response) error { return s.inspect(resp, r, t) },
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { s.failed(out, request, t, err) },
	}
	proxy.ServeHTTP(out, request)
	out.complete = true // a broken answer ends in a panic
}

// arm gives a trip its credential, and the mask for all that it carries.
func (s *session) arm(ctx context.Context, t *trip) (err error) {
	var hidden []string
	if t.added != nil {
		hidden = t.added.hidden
	}
	if t.choice != nil {
		t.key, err = s.credential(ctx, t.entry)
		hidden = append(hidden, t.key, strings.TrimRight(t.site.auth.basic(t.key), "="))
	}
	if len(hidden) > 0 {
		t.mask = newMask(hidden...)
	}
	return err
}

// stillAllows judges a request again, by the connector and the machine as they are now.
func (g *guest) stillAllows(c *choice) bool {
	if c == nil {
		return true
	}
	e, err := g.find(g.org, c.ID)
	return err == nil && e.Policy.Admits(g.self()) && e.rules.judge(c.ask) == nil
}

func (s *session) withoutKey(w *answer, r *http.Request, t trip, err error) {
	if errors.Is(err, errRevoked) || r.Context().Err() != nil {
		s.failed(w, r, t, errRevoked)
		return
	}
	s.recordFailure(r, t.entry, "no_credential")
	if fault.KindOf(err) == fault.Internal {
		s.complaints.Do(func() { s.cfg.Log.Error("cannot use a connector", "org", s.org, "connector", t.Name, "error", err) })
	}
	answerError(w, r, http.StatusBadGateway, "no_credential", "connector "+t.Name+" cannot be used: "+explain(err))
}

func (s *session) failed(w *answer, r *http.Request, t trip, err error) {
	switch {
	case w.begun.Load():
		return
	case errors.Is(err, errRevoked) || errors.Is(context.Cause(r.Context()), errRevoked):
		why := "the headers that this request was given have been changed, or a secret in them deleted"
		if !s.stillAllows(t.choice) || t.added == nil {
			why = "connector " + t.Name + " no longer allows this request"
		}
		s.refuse(w, r, t.connector(), http.StatusForbidden, "revoked", why)
		return
	case errors.Is(err, egress.ErrRefused):
		s.refuse(w, r, t.connector(), http.StatusForbidden, "egress_refused",
			"this machine may not reach "+t.to.String()+"; for the reason, its owner can run: roost egress "+s.self().Name)
		return
	}
	why := describe(err)
	if errors.Is(err, errEchoed) || errors.Is(err, errEncoding) {
		why = err.Error()
	} else if t.mask != nil {
		s.recordFailure(r, t.connector(), "upstream_failed")
	}
	answerError(w, r, http.StatusBadGateway, "upstream_failed", t.to.String()+" gave no usable answer: "+why)
}

// hostHeaders can make an upstream hand a request to another host, or link to one.
var hostHeaders = []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Server", "X-Host", "X-Original-Host", "X-Http-Host-Override"}

func (t trip) rewrite(p *httputil.ProxyRequest) {
	out, path := p.Out, t.path
	out.Host, out.URL = "", &url.URL{Scheme: "https", Host: t.to.String(), RawQuery: p.In.URL.RawQuery}
	// After any other upgrade, such as h2c, later requests would pass unjudged.
	if upgrade := out.Header.Get("Upgrade"); !strings.EqualFold(upgrade, "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if t.added != nil { // again, since the guest can have a header dropped by naming it in Connection
		t.added.applyTo(out.Header)
	}
	if t.mask != nil {
		out.Trailer = nil
		for name := range out.Header {
			if slices.Contains(hostHeaders, asCGI(name)) {
				delete(out.Header, name)
			}
		}
		out.Header.Set("Accept-Encoding", readableEncoding(out.Header))
	}
	if t.choice != nil {
		if t.viaGateway || strings.Contains(authorization(p.In), placeholderMark) {
			out.Header.Del("Authorization")
		}
		if t.site.auth.Method == InPath {
			path = strings.Replace(path, t.Placeholder(), url.PathEscape(t.key), 1)
		}
		t.site.auth.add(out, t.key)
	}
	out.URL.RawPath = path
	out.URL.Path, _ = url.PathUnescape(path) // net/http has parsed it
}

// basic is the credential as Basic encodes it, or empty. Without a user, the key takes
// the user's place, as Stripe and others ask.
func (a Auth) basic(key string) string {
	switch {
	case a.Method != InBasic:
		return ""
	case a.Name == "":
		return base64.StdEncoding.EncodeToString([]byte(key + ":"))
	}
	return base64.StdEncoding.EncodeToString([]byte(a.Name + ":" + key))
}

func (a Auth) add(r *http.Request, key string) {
	switch a.Method {
	case InHeader, InCustomHeader:
		r.Header.Set(a.Name, strings.TrimSpace(a.Prefix+" "+key))
	case InBasic:
		r.Header.Set("Authorization", "Basic "+a.basic(key))
	case InQuery:
		pairs := slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(pair string) bool { return pair == "" || parameterName(pair) == a.Name })
		// First, so that no malformed pair before it can make it part of a value.
		r.URL.RawQuery = strings.Join(slices.Insert(pairs, 0, url.QueryEscape(a.Name)+"="+url.QueryEscape(key)), "&")
	}
}

// inspect keeps the credential, and a session that was opened with it, out of an answer.
func (s *session) inspect(resp *http.Response, r *http.Request, t trip) error {
	if t.note != "" {
		resp.Header.Set(refusedHeader, t.note)
	}
	if t.mask == nil {
		return nil
	}
	s.recordUse(r, t, resp.StatusCode)
	if t.choice != nil && resp.StatusCode == http.StatusUnauthorized {
		t.vault.reject(t.key)
	}
	resp.Header.Del("Set-Cookie")
	if to, err := url.Parse(resp.Header.Get("Location")); t.viaGateway && err == nil && to.String() != "" {
		from, _ := url.Parse("https://" + t.to.String() + t.path) // of parts that were parsed
		resp.Header.Set("Location", from.ResolveReference(to).String())
	}
	t.mask.header(resp.Header) // an upgrade does not pass through the answer's WriteHeader
	switch strings.ToLower(strings.Join(resp.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip", "x-gzip":
		if resp.StatusCode == http.StatusSwitchingProtocols {
			return nil
		}
		checked := bufio.NewReader(newGzipGuard(resp.Body, t.mask, func() { s.recordFailure(r, t.connector(), "credential_echoed") }))
		resp.Body = struct {
			io.Reader
			io.Closer
		}{checked, resp.Body}
		if resp.StatusCode >= http.StatusMultipleChoices { // no stream, so it can wait for a clear answer
			if _, err := checked.Peek(checked.Size()); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
	default:
		// A stored file may have any encoding, but an error page is made for the request.
		if resp.StatusCode >= http.StatusBadRequest {
			return errEncoding
		}
	}
	return nil
}

// readableEncoding narrows Accept-Encoding to what can be searched for the credential.
func readableEncoding(h http.Header) string {
	for item := range strings.SplitSeq(strings.Join(h.Values("Accept-Encoding"), ","), ",") {
		if name, _, _ := strings.Cut(item, ";"); strings.EqualFold(strings.TrimSpace(name), "gzip") {
			return strings.TrimSpace(item)
		}
	}
	return "identity"
}
