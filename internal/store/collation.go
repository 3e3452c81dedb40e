package store

import (
	"bytes"
	"io"
	"io/fs"
	"regexp"
	"strings"
)

// textColumn matches the type in a column's definition, and not that in a cast.
var textColumn = regexp.MustCompile(`\bTEXT([\s,;])`)

// bytewise is the migrations for PostgreSQL. Their text sorts by its bytes, as in SQLite and
// Go, whatever the database's locale.
type bytewise struct{ fs.FS }

func (b bytewise) Open(name string) (fs.File, error) {
	if !strings.HasSuffix(name, ".sql") {
		return b.FS.Open(name)
	}
	text, err := fs.ReadFile(b.FS, name)
	if err != nil {
		return nil, err
	}
	file, err := b.FS.Open(name)
	return rewritten{file, bytes.NewReader(textColumn.ReplaceAll(text, []byte(`TEXT COLLATE "C"$1`)))}, err
}

type rewritten struct {
	fs.File
	text io.Reader
}

func (r rewritten) Read(p []byte) (int, error) { return r.text.Read(p) }
