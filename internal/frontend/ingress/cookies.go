package ingress

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// Every cookie whose name starts with cookiePrefix is roost's. Over HTTPS the
// names also have hostPrefix, which keeps sibling hosts from setting them.
const (
	cookiePrefix = "roost."
	hostPrefix   = "__Host-"

	// On the server's own host. A flow's name ends in its state.
	sessionCookie = cookiePrefix + "session"
	flowCookie    = cookiePrefix + "flow."
	proofCookie   = cookiePrefix + "proof"

	passCookie  = cookiePrefix + "pass"
	shareCookie = cookiePrefix + "share"
)

func (in *Ingress) cookieName(name string) string {
	if in.Site.HTTPS {
		return hostPrefix + name
	}
	return name
}

func (in *Ingress) setCookie(w http.ResponseWriter, name, secret string, expires time.Time) {
	path := "/"
	if name != passCookie && name != shareCookie && !in.Site.HTTPS {
		path = "/.roost/" // all the ports of localhost share cookies, and some lead to machines
	}
	http.SetCookie(w, &http.Cookie{
		Name: in.cookieName(name), Value: secret, Path: path, Expires: expires,
		HttpOnly: true, Secure: in.Site.HTTPS, SameSite: http.SameSiteLaxMode,
	})
}

// isOwnCookie takes NAME=VALUE. A browser sends a cookie without a name as its
// bare value, so that counts as a name too.
func isOwnCookie(pair string) bool {
	return strings.HasPrefix(strings.TrimPrefix(strings.TrimLeft(pair, " \t="), hostPrefix), cookiePrefix)
}

// takeCookies removes roost's cookies and returns the values of those named. The
// app's stay as they were written, even where net/http would not parse them.
func takeCookies(h http.Header, names ...string) (values []string) {
	edit(h, "Cookie", func(line string) string {
		if !strings.Contains(line, cookiePrefix) {
			return line
		}
		return strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(line, ";"), func(pair string) bool {
			if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); slices.Contains(names, name) {
				values = append(values, value)
			}
			return isOwnCookie(pair)
		}), ";"))
	})
	return values
}

// confine keeps the headers of a machine's answer from touching roost's cookies,
// or any cookie of another host.
func confine(h http.Header) {
	edit(h, "Set-Cookie", func(line string) string {
		parts := strings.Split(line, ";")
		if isOwnCookie(parts[0]) {
			return ""
		}
		attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			name, _, _ := strings.Cut(attribute, "=")
			return strings.EqualFold(strings.TrimSpace(name), "domain")
		})
		return strings.Join(parts[:1+len(attributes)], ";")
	})
	// A browser would clear the cookies of the whole domain.
	edit(h, "Clear-Site-Data", func(line string) string {
		line = strings.ReplaceAll(line, `"*"`, `"cache", "storage"`)
		return strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(line, ","), func(kind string) bool {
			return strings.Contains(strings.ToLower(kind), "cookies")
		}), ","))
	})
}
