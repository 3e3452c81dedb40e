package sprites

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

// treeLimit bounds the time that a guest may take to list or change a tree, or
// to go on with a transfer.
const treeLimit = 10 * time.Minute

// fileQuery holds the parameters of all the file routes.
type fileQuery struct {
	path      wire.Path
	mode      *uint32
	recursive bool
	pattern   string
	// offset and length are the part to read.
	offset, length int64
}

func parseFileQuery(p *jsonapi.Params) (fileQuery, error) {
	q := fileQuery{
		path:      wire.Path{Path: p.Get("path"), WorkingDir: p.Get("workingDir"), AsRoot: p.Flag("asRoot", false)},
		recursive: p.Flag("recursive", false),
		pattern:   p.Get("pattern"),
		offset:    p.Count("offset", math.MaxInt64),
		length:    math.MaxInt64,
	}
	if p.Get("length") != "" {
		q.length = p.Count("length", math.MaxInt64)
	}
	if q.path.Path == "" {
		p.Fail("the parameter path is required")
	}
	if strings.ContainsRune(q.path.Path+q.path.WorkingDir, 0) {
		p.Fail("a path cannot hold a NUL byte")
	}
	if _, err := path.Match(q.pattern, ""); err != nil {
		p.Fail("pattern must be a glob such as *.go, not %.50q", q.pattern)
	}
	if text := p.Get("mode"); text != "" {
		bits, err := parseMode(text)
		q.mode, p.Err = &bits, cmp.Or(p.Err, err)
	}
	return q, p.Err
}

func parseMode(text string) (uint32, error) {
	bits, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 12)
	if err != nil {
		return 0, fault.New(fault.Invalid, "mode must be octal, from 0000 to 7777, not %.50q", text)
	}
	return uint32(bits), nil
}

func formatMode(bits uint32) string { return fmt.Sprintf("%04o", bits&0o7777) }

type fileHandler func(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error

// onFile makes a handler that keeps the machine awake while h runs.
func (a *api) onFile(h fileHandler) handler {
	return func(w http.ResponseWriter, r request) error {
		q, err := parseFileQuery(jsonapi.ParseParams(r.URL.RawQuery))
		if err != nil {
			return err
		}
		if err := a.checkUploadFits(r); err != nil {
			return err
		}
		lease, err := a.Machines.Use(r.Context(), r.ref())
		if err != nil {
			return err
		}
		defer lease.Release()
		if err := h(w, r, lease.Guest(), q); err != nil {
			return fileError{err}
		}
		return nil
	}
}

func (a *api) checkUploadFits(r request) error {
	if r.ContentLength <= 0 {
		return nil
	}
	info, err := a.Machines.Get(r.Context(), r.ref())
	if err == nil && r.ContentLength > info.DiskBytes {
		return fault.New(fault.TooLarge, "%d bytes cannot fit on the machine's disk of %d bytes", r.ContentLength, info.DiskBytes)
	}
	return err
}

type entry struct {
	Name    string    `json:"name"`
	Path    string    `json:"path"`
	Type    string    `json:"type"`
	Size    int64     `json:"size"`
	Mode    string    `json:"mode"`
	ModTime time.Time `json:"modTime"`
	IsDir   bool      `json:"isDir"`
}

func toEntry(e wire.Entry) entry {
	return entry{
		Name:    e.Name,
		Path:    e.Path,
		Type:    e.Type,
		Size:    e.Size,
		Mode:    formatMode(e.Mode),
		ModTime: guestTime(e.ModTime),
		IsDir:   e.Type == wire.TypeDirectory,
	}
}

// guestTime keeps a guest's time within the years that JSON can express.
func guestTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Unix(0, 0).UTC()
	}
	return t
}

func (a *api) readFile(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, t := newTransfer(r.Context(), treeLimit)
	defer t.end()
	contents, e, err := g.ReadFileFrom(ctx, q.path, q.offset)
	if err != nil {
		return err
	}
	defer contents.Close()
	part, length := io.Reader(contents), max(0, e.Size-q.offset)
	if q.length < length {
		part, length = io.LimitReader(contents, q.length), q.length
	}
	w.Header().Set("Roost-File-Size", strconv.FormatInt(e.Size, 10))
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	return t.download(w, part, "application/octet-stream")
}

func (a *api) readTar(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, t := newTransfer(r.Context(), treeLimit)
	defer t.end()
	archive, err := g.ReadTar(ctx, q.path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return t.download(w, archive, "application/x-tar")
}

func (a *api) writeFile(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, t := newTransfer(r.Context(), treeLimit)
	defer t.end()
	// The SDKs make a directory by writing a file into it, whatever they send as mkdirParents.
	written, err := g.WriteFile(ctx, wire.Write{Path: q.path, Mode: q.mode, MkdirParents: true}, t.upload(r.Body))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toEntry(written))
	return nil
}

func (a *api) writeTar(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, t := newTransfer(r.Context(), treeLimit)
	defer t.end()
	if err := g.WriteTar(ctx, q.path, t.upload(r.Body)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) statFile(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	e, err := g.Stat(ctx, q.path)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toEntry(e))
	return nil
}

func (a *api) listFiles(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, cancel := context.WithTimeout(r.Context(), treeLimit)
	defer cancel()
	entries, err := g.List(ctx, wire.List{Path: q.path, Recursive: q.recursive, Pattern: q.pattern})
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Path    string  `json:"path"`
		Entries []entry `json:"entries"`
		Count   int     `json:"count"`
	}{q.path.Path, jsonapi.Convert(entries, toEntry), len(entries)})
	return nil
}

func (a *api) deleteFile(w http.ResponseWriter, r request, g *guest.Client, q fileQuery) error {
	ctx, cancel := context.WithTimeout(r.Context(), treeLimit)
	defer cancel()
	deleted, err := g.Delete(ctx, wire.Delete{Path: q.path, Recursive: q.recursive})
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct { // the Go SDK rejects 204
		Deleted []string `json:"deleted"`
		Count   int      `json:"count"`
	}{orEmpty(deleted), len(deleted)})
	return nil
}
