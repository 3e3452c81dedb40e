package ingress

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
)

// tokenHeader carries roost's token when the app needs Authorization for itself.
const tokenHeader = "Roost-Token"

// credentials are roost's own, as one request showed them.
type credentials struct {
	tokens []string
	// secrets are those of grants. The first is link, if there is one.
	secrets []string
	link    string
	// traffic has the tokens that are derived for a sandbox.
	traffic []string

	navigation bool
	// fromSibling says that another machine's page may have sent the request.
	fromSibling bool
}

// takeCredentials removes all that is roost's from a request, valid or not, and
// returns what counts.
func (in *Ingress) takeCredentials(r *http.Request, t target) credentials {
	c := credentials{tokens: takeTokens(r.Header), link: takeLink(r.URL), navigation: isNavigation(r)}
	if t.sandboxID != "" {
		c.traffic = r.Header.Values(trafficHeader)
		r.Header.Del(trafficHeader)
	}
	if c.link != "" {
		c.secrets = append(c.secrets, c.link)
	}
	cookies := takeCookies(r.Header, in.cookieName(passCookie), in.cookieName(shareCookie))
	// Browsers send cookies between hosts of one domain whatever SameSite says. So
	// the rule of SameSite=Lax is kept here, for each origin.
	switch source := sourceOf(r); {
	case c.navigation || isFromOwnOrigin(r, source):
		c.secrets = append(c.secrets, cookies...)
	case source == "":
		c.fromSibling = r.Header.Get("Sec-Fetch-Site") != "cross-site"
	default:
		other, isMachine := in.target(source)
		c.fromSibling = isMachine && other.Ref != t.Ref
	}
	if c.fromSibling {
		r.Header.Del("Cookie")
	}
	if referer := r.Header.Get("Referer"); strings.Contains(referer, shareParam+"=") || strings.Contains(referer, "/.roost/") {
		r.Header.Del("Referer")
	}
	return c
}

func takeTokens(h http.Header) []string {
	tokens := h[tokenHeader]
	delete(h, tokenHeader)
	edit(h, "Authorization", func(value string) string {
		scheme, token, _ := strings.Cut(value, " ")
		if token = strings.TrimSpace(token); strings.EqualFold(scheme, "Bearer") && auth.IsToken(token) {
			tokens = append(tokens, token)
			return ""
		}
		return value
	})
	return tokens
}

// takeLink leaves the rest of the query as it was written.
func takeLink(u *url.URL) (secret string) {
	if !strings.Contains(u.RawQuery, shareParam) {
		return ""
	}
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		value, found := strings.CutPrefix(pair, shareParam+"=")
		if found {
			secret = value
		}
		return found
	}), "&")
	return secret
}

// edit replaces each value of a header, and drops those that become empty.
func edit(h http.Header, name string, replace func(string) string) {
	values := h[name]
	kept := values[:0]
	for _, value := range values {
		if value = replace(value); value != "" {
			kept = append(kept, value)
		}
	}
	if len(kept) == 0 {
		delete(h, name)
	} else {
		h[name] = kept
	}
}

// isNavigation reports whether a browser is loading the URL as its top page, so
// that no other page gets to see the answer.
func isNavigation(r *http.Request) bool {
	if r.Method != http.MethodGet {
		return false
	}
	if r.Header.Get("Sec-Fetch-Site") != "" {
		// A service worker that passes a navigation on makes its destination empty.
		dest := r.Header.Get("Sec-Fetch-Dest")
		return r.Header.Get("Sec-Fetch-Mode") == "navigate" && (dest == "document" || dest == "empty")
	}
	return r.Header.Get("Origin") == "" && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// sourceOf returns the host of the page that sent a request, or "" if it does not say.
func sourceOf(r *http.Request) string {
	from := cmp.Or(r.Header.Get("Origin"), r.Header.Get("Referer"))
	if from == "" {
		return ""
	}
	u, err := url.Parse(from)
	if err != nil {
		return ""
	}
	return u.Host
}

// isFromOwnOrigin is also true of a request that no page sent.
func isFromOwnOrigin(r *http.Request, source string) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	// A WebSocket has only its Origin, which is "null" from a sandboxed frame.
	return strings.EqualFold(source, r.Host) || source == "" && r.Header.Get("Origin") == ""
}
