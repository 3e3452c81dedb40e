package e2e

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/html"
)

// markup is text that would show, or run, if a page took it for HTML. It suits a file's name.
const markup = `<img src=x onerror=alert(1)><b id="injected">'`

// consoleUser sends what the console's script would, without a browser.
type consoleUser struct {
	*site
	key string
}

// consoleAnswer has the text of a page, or else of a refusal.
type consoleAnswer struct {
	status     int
	header     http.Header
	html, text string
}

func (s *site) consoleAs(token string) consoleUser {
	s.t.Helper()
	u := consoleUser{site: s}
	u.key = u.post("/.roost/console/token", "token", token).header.Get("Roost-Console-Key")
	return u
}

// send asks for a path, which is below /console/default unless it starts with a slash.
// fields are names and values in turn. It fails the test if markup has become HTML.
func (u consoleUser) send(method, path string, fields ...string) consoleAnswer {
	u.t.Helper()
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	request, err := http.NewRequestWithContext(u.ctx(), method, u.URL+consolePath(path), strings.NewReader(form.Encode()))
	must(u.t, err)
	request.Header = http.Header{"Roost-Console": {"part"}, "Roost-Console-Key": {u.key}, "Content-Type": {"application/x-www-form-urlencoded"}}
	if method == http.MethodGet {
		request.Header.Set("Roost-Console", "page")
	}
	response, err := u.net.HTTPClient().Do(request)
	must(u.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(u.t, err)
	a := consoleAnswer{status: response.StatusCode, header: response.Header, text: strings.TrimSpace(string(body))}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		a.html, a.text = a.text, u.textOf(a.text)
	}
	return a
}

func consolePath(path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return "/console/default/" + path
}

func (u consoleUser) textOf(page string) string {
	u.t.Helper()
	document, err := html.Parse(strings.NewReader(page))
	must(u.t, err)
	var words []string
	for node := range document.Descendants() {
		if node.Type == html.TextNode {
			words = append(words, strings.Fields(node.Data)...)
		}
		for _, attribute := range node.Attr {
			if attribute.Key == "onerror" || attribute.Key == "id" && attribute.Val == "injected" {
				u.t.Fatalf("text has become HTML in %s", page)
			}
		}
	}
	return strings.Join(words, " ")
}

// see fetches a page or a dialog, which must have these texts.
func (u consoleUser) see(path string, texts ...string) consoleAnswer {
	u.t.Helper()
	a := u.send(http.MethodGet, path)
	if a.status != http.StatusOK {
		u.t.Fatalf("GET %s: %d: %s", path, a.status, a.text)
	}
	for _, text := range texts {
		if !strings.Contains(a.text, text) {
			u.t.Fatalf("GET %s: there is no %q in: %s", path, text, a.text)
		}
	}
	return a
}

// post sends a form, which must succeed.
func (u consoleUser) post(path string, fields ...string) consoleAnswer {
	u.t.Helper()
	a := u.send(http.MethodPost, path, fields...)
	if a.status >= http.StatusMultipleChoices {
		u.t.Fatalf("POST %s: %d: %s", path, a.status, a.text)
	}
	return a
}

// refused sends a form, which must be refused with this status and text.
func (u consoleUser) refused(status int, text, path string, fields ...string) {
	u.t.Helper()
	if a := u.send(http.MethodPost, path, fields...); a.status != status || !strings.Contains(a.text, text) {
		u.t.Errorf("POST %s: got %d %q, want %d with %q", path, a.status, a.text, status, text)
	}
}
