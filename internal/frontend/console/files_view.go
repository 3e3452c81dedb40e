package console

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/a-h/templ"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roostvm/roost/client"
)

const (
	maxViewBytes = 256 << 10
	maxViewLines = 10000
)

// fileView is the start of a file, as a page shows it.
type fileView struct {
	text  string
	lines int
	// cut is set if the file goes on.
	cut, binary bool
}

func drawFile(r request, info client.FileInfo) (templ.Component, error) {
	part, size, err := r.machine().Files().OpenPart(r.Context(), info.Path, 0, maxViewBytes)
	if err != nil {
		return nil, err
	}
	defer part.Close()
	start, err := io.ReadAll(io.LimitReader(part, maxViewBytes))
	info.Size = size // those in /proc state another
	return fileTab(r, info, newFileView(start, size > int64(len(start)))), err
}

// newFileView takes UTF-8, and UTF-16 that has its mark. A few stray bytes, as Latin-1
// has, leave a file text.
func newFileView(start []byte, cut bool) fileView {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), start) // it replaces what it cannot read
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	if cut {
		text = strings.TrimRight(text, string(utf8.RuneError))
	}
	if bytes.IndexByte(decoded, 0) >= 0 || strings.Count(text, string(utf8.RuneError)) > max(8, len(start)/8) {
		return fileView{binary: true}
	}
	if text == "" {
		return fileView{}
	}
	lines := strings.SplitN(strings.TrimSuffix(text, "\n"), "\n", maxViewLines+1)
	if len(lines) > maxViewLines {
		lines, cut = lines[:maxViewLines], true
	}
	return fileView{text: legible(strings.Join(lines, "\n"), '\n', '\t'), lines: len(lines), cut: cut}
}

func (v fileView) lineNumbers() string {
	var numbers []byte
	for n := range v.lines {
		numbers = append(strconv.AppendInt(numbers, int64(n+1), 10), '\n')
	}
	return string(numbers)
}
