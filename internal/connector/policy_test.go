package connector

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
)

func rulesOf(t testing.TB, p Policy) rules {
	t.Helper()
	p, err := p.clean()
	if err != nil {
		t.Fatal(err)
	}
	r, _ := p.rules()
	return r
}

var samplePolicy = Policy{
	Allowed: []string{"/repos/acme/*", "post /graphql", "GET /user", "/files/my café"},
	Blocked: []string{"/repos/acme/payroll/*", "/repos/acme/app/keys", "DELETE *", "/repos/acme/app/.*"},
}

var sampleRequests = map[string]string{
	"GET /repos/acme/app":              "",
	"PUT /repos/acme/app/a%2Fb":        "",
	"GET /repos/%61cme/app/v1..v2":     "",
	"GET /repos/acme/app/100%25.txt":   "",
	"GET /repos/acme/payrolls":         "",
	"GET /files/my%20caf%c3%a9":        "",
	"POST /graphql":                    "",
	"HEAD /user":                       "",
	"GET /graphql":                     "endpoint_not_allowed",
	"GET /user/keys":                   "endpoint_not_allowed",
	"GET /repos/acme":                  "endpoint_not_allowed",
	"GET /repos/acme%2Fapp":            "endpoint_not_allowed",
	"GET /repos/ACME/app":              "endpoint_not_allowed",
	"DELETE /repos/acme/app":           "endpoint_blocked",
	"GET /repos/acme/payroll":          "endpoint_blocked",
	"GET /repos/acme/PayRoll/x":        "endpoint_blocked",
	"GET /repos/acme/payroll%2fx":      "endpoint_blocked",
	"GET /repos/acme/%70ayroll./x":     "endpoint_blocked",
	"GET /repos/acme/app/keys/":        "endpoint_blocked",
	"GET /repos/acme/app/keys%20":      "endpoint_blocked",
	"GET /repos/acme/app/%E2%84%AAeys": "endpoint_blocked",
	"GET /repos/acme/app/.env":         "endpoint_blocked",
	"GET /repos/acme/../other":         "path_ambiguous",
	"GET /repos/acme/%2E%2e/other":     "path_ambiguous",
	"GET /repos/acme/..%2Fother":       "path_ambiguous",
	"GET /repos/acme/%252e%252e/other": "path_ambiguous",
	"GET /repos/acme/%25u002e/other":   "path_ambiguous",
	"GET /repos/acme/..%5Cother":       "path_ambiguous",
	"GET /repos/acme/..;/other":        "path_ambiguous",
	"GET /repos/acme/payroll;x/1":      "path_ambiguous",
	"GET /repos/acme//payroll/x":       "path_ambiguous",
	"GET /repos/acme/./payroll/x":      "path_ambiguous",
	"GET /repos/acme/app/keys%3F":      "path_ambiguous",
	"GET /repos/acme/app/keys%00":      "path_ambiguous",
	"GET /repos/acme/%c0%ae%c0%ae/x":   "path_ambiguous",
	"GET /repos/acme/%EF%BC%8E./other": "path_ambiguous",
	"GET /repos/acme/..%20/other":      "path_ambiguous",
	"delete /repos/acme/app":           "method_refused",
	"TRACK /repos/acme/app":            "method_refused",
}

func TestRules(t *testing.T) {
	r := rulesOf(t, samplePolicy)
	for line, want := range sampleRequests {
		method, path, _ := strings.Cut(line, " ")
		var got string
		if why := r.judge(ask{method: method, path: path}); why != nil {
			got = why.code
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	if why := (rules{}).judge(ask{method: "GET", path: "//a;b/../c", override: "a header"}); why != nil {
		t.Errorf("with no rule to hold, a request is refused: %v", why)
	}
}

// readings are steps that servers take with a path, in any order.
var readings = []func(string) string{
	func(p string) string {
		if decoded, err := url.PathUnescape(p); err == nil {
			return decoded
		}
		return p
	},
	path.Clean,
	strings.ToLower,
	norm.NFKC.String,
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	func(p string) string { return parameters.ReplaceAllString(p, "") },
	func(p string) string { return p[:strings.IndexAny(p+"?", "?#\x00")] },
	func(p string) string { return windowsEnd.ReplaceAllString(p, "$1$2") },
}

var parameters, windowsEnd = regexp.MustCompile(`;[^/]*`), regexp.MustCompile(`([^/. ])[. ]+(/|$)`)

// However a server reads a path that has passed, it stays within the rules.
func FuzzPathRules(f *testing.F) {
	for line := range sampleRequests {
		_, path, _ := strings.Cut(line, " ")
		f.Add(strings.TrimPrefix(path, "/repos/acme/"), []byte{0, 0, 3, 4, 5, 6, 7, 2, 1})
	}
	r := rulesOf(f, Policy{Allowed: []string{"/repos/acme/*"}, Blocked: []string{"/repos/acme/payroll/*", "/repos/acme/app/keys"}})
	f.Fuzz(func(t *testing.T, rest string, steps []byte) {
		u, err := url.ParseRequestURI("/repos/acme/" + rest)
		if err != nil || r.judge(ask{method: "GET", path: u.EscapedPath()}) != nil {
			return
		}
		read := u.EscapedPath()
		for _, step := range steps {
			read = readings[int(step)%len(readings)](read)
			if dir := path.Clean(read) + "/"; !strings.HasPrefix(dir, "/repos/acme/") || strings.HasPrefix(dir, "/repos/acme/payroll/") || dir == "/repos/acme/app/keys/" {
				t.Fatalf("%s has passed, and can be read as %q", u.EscapedPath(), read)
			}
		}
	})
}
