package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

const (
	filesTab = "machines/m/files"
	homeDir  = "/home/sprite"
)

func TestConsoleFilesAndServices(t *testing.T) { on(t, "gvisor", testConsoleFilesAndServices) }

func testConsoleFilesAndServices(_ *testing.T, s *site) {
	u, b := s.consoleAs(s.Token), s.create("m")
	for _, check := range []func(consoleUser, box){
		filesAreShown, filesHaveAnyName, filesAreUploaded, filesAreDownloaded,
		filesSpareWhatALinkLeadsTo, servicesAreManaged, insideIsNotRousedByARedraw,
	} {
		check(u, b)
	}
}

// raw sends a request with only these headers.
func (u consoleUser) raw(method, path string, body io.Reader, header http.Header) (consoleAnswer, error) {
	request, err := http.NewRequestWithContext(u.ctx(), method, u.URL+consolePath(path), body)
	must(u.t, err)
	request.Header = header
	response, err := u.net.HTTPClient().Do(request)
	if err != nil {
		return consoleAnswer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return consoleAnswer{status: response.StatusCode, header: response.Header, text: string(text)}, err
}

func (u consoleUser) tryUpload(body io.Reader, pairs ...string) (consoleAnswer, error) {
	header := http.Header{"Roost-Console": {"part"}, "Roost-Console-Key": {u.key}, "Content-Type": {"application/octet-stream"}}
	return u.raw(http.MethodPost, queried(filesTab+"/upload", append([]string{"path", homeDir}, pairs...)...), body, header)
}

func (u consoleUser) upload(status int, body string, pairs ...string) consoleAnswer {
	u.t.Helper()
	a, err := u.tryUpload(strings.NewReader(body), pairs...)
	if err != nil || a.status != status {
		u.t.Fatalf("upload %q: got %d %q (%v), want %d", pairs, a.status, a.text, err, status)
	}
	return a
}

func (u consoleUser) ticket(file string) string {
	u.t.Helper()
	return u.post(queried(filesTab+"/ticket", "path", file)).text
}

// redeem follows a link as a browser does, without the key.
func (u consoleUser) redeem(status int, link string, header http.Header) consoleAnswer {
	u.t.Helper()
	a, err := u.raw(http.MethodGet, link, nil, header)
	if err != nil || a.status != status {
		u.t.Fatalf("download: got %d %.200q (%v), want %d", a.status, a.text, err, status)
	}
	return a
}

func filesAreShown(u consoleUser, b box) {
	b.sh(`mkdir -p t/zoo t/empty && cd t && echo hello >Apple && printf 'a\0b' >blob && ln -s zoo link && ln -s nowhere broken &&
		mkfifo /dev/shm/pipe && seq 1 200000 >long && : >"$(printf 'bad\377')" && cd zoo && seq -w 1 250 | xargs touch`)
	at := func(file string, more ...string) string {
		return queried(filesTab, append([]string{"path", file}, more...)...)
	}
	u.see(filesTab, "/ home / sprite")
	text := u.see(at("~/t"), "Apple 6 B", "broken link", "is not UTF-8").text
	if strings.Index(text, "zoo") > strings.Index(text, "Apple") {
		u.t.Errorf("folders are not first: %s", text)
	}
	u.see(at("t/empty"), "This folder is empty")
	u.see(at("t/link", "page", "3"), "201–250 of 250")
	u.see(at("t/zoo", "q", "24"), "1–13 of 13")
	u.see(at("t/Apple"), "hello")
	u.see(at("t/blob"), "This file is binary")
	u.see(at("/proc/version"), "Linux")
	if text := u.see(at("t/long"), "Only the start is shown").text; strings.Contains(text, "10001") {
		u.t.Error("the view is not bounded")
	}
	for file, problem := range map[string]string{
		"/dev/shm/pipe": "not a regular file", "/dev/zero": "not a regular file", "t/broken": "Not found", "/root": "No access",
		"t/" + markup: "Not found", "t/bad\xff": "UTF-8",
	} {
		u.see(at(file), problem)
	}
	u.refused(http.StatusBadRequest, "not a regular file", queried(filesTab+"/ticket", "path", "/dev/shm/pipe"))
}

func filesHaveAnyName(u consoleUser, b box) {
	const dir = homeDir + "/odd %41#?"
	u.post(queried(filesTab+"/new-folder", "path", homeDir), "name", "odd %41#?")
	u.refused(http.StatusConflict, "is taken", queried(filesTab+"/new-folder", "path", homeDir), "name", "odd %41#?")
	for _, name := range []string{"", " ", "..", "a/b"} {
		u.refused(http.StatusBadRequest, "a name cannot", queried(filesTab+"/new-folder", "path", dir), "name", name)
	}
	for _, name := range []string{markup, "two\nlines", " spaced ", "%2e%2e#?&+", ".dot", "~", "-rf", "é日本\u202egnp.exe"} {
		file := dir + "/" + name
		u.upload(http.StatusNoContent, markup, "path", dir, "name", name)
		link := html.EscapeString("files?path=" + url.QueryEscape(file))
		if page := u.see(queried(filesTab, "path", dir)); !strings.Contains(page.html, link+`"`) || strings.Contains(page.text, "\u202e") {
			u.t.Errorf("%q is listed as: %s", name, page.html)
		}
		u.see(queried(filesTab, "path", file), markup)
		u.see(queried(filesTab+"/rename", "path", file))
		if got := u.redeem(http.StatusOK, u.ticket(file), nil); got.text != markup {
			u.t.Errorf("%q came back as %q", name, got.text)
		}
		u.post(queried(filesTab+"/rename", "path", file), "name", name+"2")
		_, err := b.Files().Stat(b.ctx(), file+"2")
		must(u.t, err)
		u.post(queried(filesTab+"/delete", "path", file+"2"))
	}
	b.want(`cd odd* && ls -A && echo a >a && echo b >b`, "")
	u.refused(http.StatusConflict, "is taken", queried(filesTab+"/rename", "path", dir+"/a"), "name", "b")
	u.refused(http.StatusConflict, "not empty", queried(filesTab+"/delete", "path", dir))
	b.want("cat odd*/b", "b")
	u.post(queried(filesTab+"/delete", "path", dir, "tree", "true"))
	b.want("ls -d odd* 2>/dev/null || echo gone", "gone")
}

func filesAreUploaded(u consoleUser, b box) {
	u.upload(http.StatusNoContent, "old", "name", "up/deep/note")
	u.upload(http.StatusNoContent, "", "name", "up/hollow/")
	u.upload(http.StatusNoContent, "", "name", "up/asked", "check", "")
	if a := u.upload(http.StatusConflict, "new", "name", "up/deep/note"); a.header.Get("Roost-Taken") == "" {
		u.t.Error("the script is not told to ask")
	}
	u.upload(http.StatusConflict, "new", "name", "up/deep", "replace", "")
	u.upload(http.StatusBadRequest, "new", "name", "up/../x")
	u.upload(http.StatusForbidden, "new", "path", "/etc", "name", "x")

	from, to := io.Pipe()
	failed := make(chan error)
	go func() {
		_, err := u.tryUpload(from, "name", "up/deep/note", "replace", "")
		failed <- err
	}()
	_, err := to.Write(make([]byte, 1<<20))
	must(u.t, err)
	await(u.t, "the start to be streamed in", func() bool { return b.number("find up/deep -name '.roost-*' -size +1 | wc -l") == 1 })
	to.CloseWithError(errors.New("the browser has left"))
	if <-failed == nil {
		u.t.Error("a broken upload succeeded")
	}
	await(u.t, "the part to be removed", func() bool { return b.sh("ls -A up/deep") == "note" })
	b.want("cat up/deep/note; echo; ls up", "old\ndeep\nhollow")
	u.upload(http.StatusNoContent, "new", "name", "up/deep/note", "replace", "")
	b.want("cat up/deep/note", "new")

	from, to = io.Pipe()
	answered := make(chan consoleAnswer)
	go func() {
		a, _ := u.tryUpload(from, "name", "up/late") // an error leaves it without a status
		answered <- a
	}()
	_, err = to.Write(make([]byte, 1<<20))
	must(u.t, err)
	await(u.t, "the upload to be under way", func() bool { return b.number("find up -name '.roost-*' | wc -l") == 1 })
	b.sh("echo meanwhile >up/late")
	to.Close()
	if a := <-answered; a.status != http.StatusConflict || a.header.Get("Roost-Taken") == "" {
		u.t.Errorf("an upload whose name was taken meanwhile got %d %q", a.status, a.text)
	}
	b.want("head -c 20 up/late", "meanwhile")
}

func filesAreDownloaded(u consoleUser, b box) {
	content := make([]byte, 3<<20)
	_, _ = rand.Read(content) // it cannot fail
	u.upload(http.StatusNoContent, string(content), "name", "site/page.html")
	b.want("ln site/page.html site/twin && sha256sum <site/page.html", fmt.Sprintf("%x  -", sha256.Sum256(content)))
	link := u.ticket("site/page.html")
	u.redeem(http.StatusForbidden, link, http.Header{"Sec-Fetch-Site": {"same-site"}})
	got := u.redeem(http.StatusOK, link, nil)
	if got.text != string(content) {
		u.t.Error("the download differs")
	}
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment; filename=page.html",
		"Content-Security-Policy": "sandbox;", "X-Content-Type-Options": "nosniff",
	} {
		if !strings.HasPrefix(got.header.Get(name), want) {
			u.t.Errorf("%s is %q", name, got.header.Get(name))
		}
	}
	u.redeem(http.StatusGone, link, nil)

	var entries []string
	for archive := tar.NewReader(bytes.NewReader([]byte(u.redeem(http.StatusOK, u.ticket("site"), nil).text))); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(u.t, err)
		entries = append(entries, fmt.Sprint(h.Name, " ", h.Size, " ", h.Linkname))
	}
	if want := []string{"site/ 0 ", "site/page.html 3145728 ", "site/twin 0 site/page.html"}; !slices.Equal(entries, want) {
		u.t.Errorf("the archive has %q", entries)
	}
	b.sh("touch site/z && chmod 0 site/z")
	if _, err := u.raw(http.MethodGet, u.ticket("site"), nil, nil); err == nil {
		u.t.Error("an archive that lacks a file passed for whole")
	}

	b.sh("truncate -s 1G shrinking")
	request, err := http.NewRequestWithContext(u.ctx(), http.MethodGet, u.URL+u.ticket("shrinking"), nil)
	must(u.t, err)
	response, err := u.net.HTTPClient().Do(request)
	must(u.t, err)
	defer response.Body.Close()
	b.sh(": >shrinking")
	if n, err := io.Copy(io.Discard, response.Body); err == nil {
		u.t.Errorf("%d bytes passed for the whole file", n)
	}

	leaver := u.consoleAs(u.Token)
	link = leaver.ticket("site/twin")
	leaver.post("/console/-/sign-out")
	u.redeem(http.StatusUnauthorized, link, nil)
	viewer := u.consoleAs(u.issue(client.TokenOptions{Role: client.RoleViewer}).token.Secret)
	viewer.refused(http.StatusForbidden, "", queried(filesTab+"/ticket", "path", "site"))
	viewer.upload(http.StatusForbidden, "x", "name", "x")
}

func filesSpareWhatALinkLeadsTo(u consoleUser, b box) {
	b.sh("mkdir real holder && echo precious >real/kept && ln -s real alias && ln -s ../real holder/inner")
	if archive := u.redeem(http.StatusOK, u.ticket(homeDir+"/alias"), nil).text; !strings.Contains(archive, "alias/kept") {
		u.t.Error("the archive of a link to a folder lacks the folder's file")
	}
	if archive := u.redeem(http.StatusOK, u.ticket(homeDir+"/holder"), nil).text; strings.Contains(archive, "precious") {
		u.t.Error("an archive has followed a link within its folder")
	}
	for _, name := range []string{"/alias/", "/holder"} {
		u.post(queried(filesTab+"/delete", "path", homeDir+name, "tree", "true"))
	}
	b.want("ls -d alias holder 2>/dev/null; cat real/kept", "precious")
}

func insideIsNotRousedByARedraw(u consoleUser, b box) {
	b.pause()
	for _, tab := range []string{"files", "services"} {
		a, err := u.raw(http.MethodGet, "machines/m/"+tab, nil, http.Header{"Roost-Console": {"page"}, "Roost-Console-Key": {u.key}, "Roost-Again": {"true"}})
		if err != nil || !strings.Contains(a.text, "The machine is asleep") || b.info().State != client.Paused {
			u.t.Errorf("%s, drawn again: %v: %s", tab, err, a.text)
		}
	}
	u.socket("machines/m/services/any/log").parts("asleep")
	u.see(filesTab, "/ home / sprite")
	b.stop()
	u.post("machines/m/rouse")
	u.see(filesTab, "/ home / sprite")
}
