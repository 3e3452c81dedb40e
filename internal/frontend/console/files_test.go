package console

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/client"
)

func TestAHugeFolderIsPagedWithFoldersFirst(t *testing.T) {
	var all []client.FileInfo
	for i := range 50000 {
		all = append(all, client.FileInfo{Name: fmt.Sprintf("File%05d", 49999-i)})
	}
	all = append(all, client.FileInfo{Name: "zoo", Mode: fs.ModeDir}, client.FileInfo{Name: "apple"})
	if f := newFolder("/", all, "", 0); len(f.entries) != 100 || f.entries[0].Name != "zoo" || f.entries[1].Name != "apple" || f.entries[2].Name != "File00000" {
		t.Errorf("the first page has %d entries, from %v", len(f.entries), f.entries[:3])
	}
	if f := newFolder("/", all, "", 9999); f.page != 501 || len(f.entries) != 2 || f.entries[1].Name != "File49999" {
		t.Errorf("the last page is %+v", f)
	}
	if f := newFolder("/", all, "fILE4321", 1); f.matching != 10 || f.total != 50002 {
		t.Errorf("the search found %+v", f)
	}
}

func TestFileViews(t *testing.T) {
	for _, c := range []struct {
		content string
		cut     bool
		want    fileView
	}{
		{"", false, fileView{}},
		{"\n", false, fileView{lines: 1}},
		{"\ufeffa\r\n\tb\r\n", false, fileView{text: "a\n\tb", lines: 2}},
		{"\xff\xfeh\x00\xe9\x00", false, fileView{text: "hé", lines: 1}},
		{"caf\xe9", false, fileView{text: "caf\ufffd", lines: 1}},
		{"ab\xe6\x97", true, fileView{text: "ab", lines: 1, cut: true}},
		{"\x1b[2J\u202eevil", false, fileView{text: `\x1b[2J\u202eevil`, lines: 1}},
		{"a\x00b", false, fileView{binary: true}},
		{strings.Repeat("\x81a", 50), false, fileView{binary: true}},
		{strings.Repeat("\n", maxViewLines+5), false, fileView{text: strings.Repeat("\n", maxViewLines-1), lines: maxViewLines, cut: true}},
	} {
		if got := newFileView([]byte(c.content), c.cut); got != c.want {
			t.Errorf("%.40q: got %+v", c.content, got)
		}
	}
}

func TestDownloadNames(t *testing.T) {
	for file, want := range map[string]string{
		"/": "web", "..": "web", "/a/é b.txt": "é b.txt", "a\r\nb": "a__b", "x\u202egnp.exe": "x_gnp.exe", `/..\..\x`: ".._.._x",
	} {
		if got := downloadName(file, "web"); got != want {
			t.Errorf("%q: got %q, want %q", file, got, want)
		}
	}
}

func TestAnArchiveStaysInItsFolder(t *testing.T) {
	for _, c := range []struct {
		header tar.Header
		ok     bool
	}{
		{tar.Header{Typeflag: tar.TypeReg, Name: "./a/..b"}, true},
		{tar.Header{Typeflag: tar.TypeReg, Name: "a/../../b"}, false},
		{tar.Header{Typeflag: tar.TypeReg, Name: "/etc/passwd"}, false},
		{tar.Header{Typeflag: tar.TypeLink, Name: "a", Linkname: "../../b"}, false},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		if w.WriteHeader(&c.header) != nil || w.Close() != nil {
			t.Fatalf("cannot write %+v", c.header)
		}
		if err := nest(io.Discard, &archive, "site"); (err == nil) != c.ok {
			t.Errorf("%q to %q: got %v", c.header.Name, c.header.Linkname, err)
		}
	}
}

func TestTicketsExpireAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts tickets
		var secrets []string
		for range maxTickets {
			secret, _ := ts.issue(ticket{token: "one"})
			secrets = append(secrets, secret)
		}
		if _, err := ts.issue(ticket{token: "one"}); err == nil {
			t.Error("a token got one more than the most")
		}
		if _, err := ts.issue(ticket{token: "two"}); err != nil {
			t.Errorf("another token is refused: %v", err)
		}
		if _, ok := ts.redeem(secrets[0]); !ok {
			t.Error("a fresh ticket is refused")
		}
		time.Sleep(ticketLifetime + time.Second)
		if _, ok := ts.redeem(secrets[1]); ok {
			t.Error("an old ticket is taken")
		}
		if _, err := ts.issue(ticket{token: "one"}); err != nil || len(ts.bySecret) != 1 {
			t.Errorf("%d tickets are kept: %v", len(ts.bySecret), err)
		}
	})
}
