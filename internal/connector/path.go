package connector

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Servers differ in how they read a path, and a rule has to hold on all of them. So
// a path that could leave its directory on any is refused, an allowing rule sees a
// path as it is written, and a blocking rule sees all that it could mean.

var (
	escape      = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	laterEscape = regexp.MustCompile(`%([0-9A-Fa-f]{2}|[uU][0-9A-Fa-f]{4})`)
)

// normalized spells an escaped path as RFC 3986 says that all its equals are.
func normalized(path string) string {
	return escape.ReplaceAllStringFunc(path, func(e string) string {
		n, _ := strconv.ParseUint(e[1:], 16, 8) // two hex digits
		if c := byte(n); 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0 {
			return string(rune(c))
		}
		return fmt.Sprintf("%%%02X", n)
	})
}

// ambiguity names what servers read differently in an escaped path, or is empty.
func ambiguity(path string) string {
	decoded, err := url.PathUnescape(path)
	if err != nil || !utf8.ValidString(decoded) {
		return "an escape that is not UTF-8"
	}
	decoded = norm.NFKC.String(decoded) // some servers take a full-width dot for a dot
	switch {
	case laterEscape.MatchString(decoded):
		return "a double encoding"
	case strings.ContainsAny(decoded, `\;?#`):
		return `one of \ ; ? #`
	case strings.ContainsFunc(decoded, unicode.IsControl):
		return "a control character"
	case strings.Contains(decoded, "//"):
		return "two slashes in a row"
	}
	for segment := range strings.SplitSeq(decoded, "/") {
		if segment != "" && trimSegment(segment) == "" {
			return "a segment of dots or spaces"
		}
	}
	return ""
}

// trimSegment drops what Windows and some routers overlook.
func trimSegment(segment string) string {
	return strings.TrimLeft(strings.TrimRight(segment, ". "), " ")
}

// folded gives one spelling to all the unambiguous paths that a server might take
// for the same. Of a path's beginning, it leaves the last segment's end as it is.
func folded(path string, whole bool) string {
	decoded, _ := url.PathUnescape(path) // it is unambiguous
	segments := strings.Split(strings.ToLower(strings.ToUpper(norm.NFKC.String(decoded))), "/")
	for i, segment := range segments {
		if whole || i < len(segments)-1 {
			segments[i] = trimSegment(segment)
		}
	}
	return strings.Join(segments, "/")
}
