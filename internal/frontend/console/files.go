package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
)

const filesPageSize = 100

func (c *console) fileRoutes() []route {
	return []route{
		{"POST " + one + "/rouse", rouse},
		{"GET " + one + "/files", inside("files", drawFiles)},
		{"GET " + one + "/files/new-folder", askNewFolder},
		{"POST " + one + "/files/new-folder", createFolder},
		{"GET " + one + "/files/rename", askRename},
		{"POST " + one + "/files/rename", renameFile},
		{"POST " + one + "/files/delete", deleteFile},
		{"POST " + one + "/files/upload", uploadFile},
		{"POST " + one + "/files/ticket", onLeader(c.issueTicket)},
	}
}

// file is the path that a request is about. It always comes in the query, since a
// form's field would lose a name's newlines.
func (r request) file() string { return r.URL.Query().Get("path") }

// filesPath leads to a file, or with an action to what acts on it.
func (r request) filesPath(action, file string, more ...string) string {
	return withQuery(r.machinePath("files", action), append([]string{"path", file}, more...)...)
}

// drawFiles keeps the bar of the path above an error, so that a mistake can be corrected.
func drawFiles(r request, _ client.MachineInfo) (templ.Component, error) {
	wanted := cmp.Or(r.file(), "~")
	info, err := r.machine().Files().Stat(r.Context(), wanted)
	if err != nil {
		return filesProblem(r, wanted, r.explain(err)), nil
	}
	draw := drawFile
	if info.IsDir() {
		draw = drawFolder
	}
	content, err := draw(r, info)
	if err != nil {
		return filesProblem(r, info.Path, r.explain(err)), nil
	}
	return content, nil
}

func drawFolder(r request, dir client.FileInfo) (templ.Component, error) {
	all, err := r.machine().Files().ReadDir(r.Context(), dir.Path)
	f := r.form()
	return folderTab(r, newFolder(dir.Path, all, f.text("q"), f.count("page", "The page"))), err
}

// folder is one page of the entries whose names match a search.
type folder struct {
	dir, search string
	paging
	entries []client.FileInfo
	total   int
}

// newFolder puts folders first.
func newFolder(dir string, all []client.FileInfo, search string, page int) folder {
	type keyed struct {
		key  string
		info *client.FileInfo
	}
	var found []keyed
	wanted := strings.ToLower(search)
	for i, e := range all {
		if name := strings.ToLower(e.Name); strings.Contains(name, wanted) {
			rank := "1"
			if e.IsDir() {
				rank = "0"
			}
			found = append(found, keyed{rank + name + "\x00" + e.Name, &all[i]})
		}
	}
	slices.SortFunc(found, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	f := folder{dir: dir, search: search, total: len(all)}
	f.paging, found = pageOf(found, filesPageSize, page)
	for _, e := range found {
		f.entries = append(f.entries, *e.info)
	}
	return f
}

// path is "" for a page that there is not.
func (f folder) path(r request, page int) string {
	if !f.has(page) {
		return ""
	}
	return r.filesPath("", f.dir, "q", f.search, "page", strconv.Itoa(page))
}

// isGarbled reports a name that may not be UTF-8. The API has then replaced bytes of it,
// and to act on that name would miss the file or hit another.
func isGarbled(e client.FileInfo) bool { return strings.ContainsRune(e.Name, utf8.RuneError) }

func isLink(e client.FileInfo) bool { return e.Mode&fs.ModeSymlink != 0 }

func fileIcon(e client.FileInfo) string {
	switch {
	case e.IsDir():
		return "folder"
	case isLink(e):
		return "link"
	}
	return "file"
}

// fileID suits an element's id, as a name may not.
func fileID(e client.FileInfo) string {
	sum := sha256.Sum256([]byte(e.Name))
	return "file-" + hex.EncodeToString(sum[:8])
}

// ancestry returns the paths from the root's child down to file, which is absolute.
func ancestry(file string) (paths []string) {
	const most = 64
	for file = path.Clean(file); path.IsAbs(file) && file != "/" && len(paths) < most; file = path.Dir(file) {
		paths = append(paths, file)
	}
	slices.Reverse(paths)
	return paths
}

func baseName(file string) string { return legible(path.Base(file)) }
