package mcp

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	maxEditBytes   = 8 << 20
	maxFilesListed = 200
	maxNameShown   = 255
)

func (h *Handler) addFileTools() {
	add(h, about{"file_read", "Read a file", reads,
		"Read a file in a sprite, or a range of its bytes or lines. A long one comes in parts, and a binary one as base64."}, call.fileRead)
	add(h, about{"file_write", "Write a file", destroys | repeatable,
		"Create a file or replace it whole, making its directories. Up to about 5 MiB."}, call.fileWrite)
	add(h, about{"file_edit", "Edit a file", destroys,
		"Replace exact text in a file. Nothing changes unless old_text occurs once, or replace_all is set."}, call.fileEdit)
	add(h, about{"file_list", "List a directory", reads,
		"List a directory in order of name, 200 entries at a time. To search a tree, use exec with find or grep."}, call.fileList)
	add(h, about{"file_delete", "Delete a file", destroys | repeatable, "Delete a file or a directory."}, call.fileDelete)
}

type onFile struct {
	onSprite
	Path   string `json:"path" jsonschema:"Absolute, or relative to where exec starts"`
	AsRoot bool   `json:"as_root,omitempty" jsonschema:"Act as root"`
}

func (c call) files(in onFile) client.Files {
	if in.AsRoot {
		return c.machine(in.onSprite).Files().AsRoot()
	}
	return c.machine(in.onSprite).Files()
}

type writeArguments struct {
	onFile
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty" jsonschema:"Of content: text, the default, or base64"`
	Mode     string `json:"mode,omitempty" jsonschema:"Octal, such as 0755. Default: as it was, or 0644"`
}

func (in writeArguments) parse() (data []byte, mode fs.FileMode, err error) {
	if in.Mode != "" {
		bits, err := strconv.ParseUint(strings.TrimPrefix(in.Mode, "0o"), 8, 9)
		if mode = fs.FileMode(bits); err != nil || mode == 0 {
			return nil, 0, fmt.Errorf("mode must be octal, from 0001 to 0777, not %.20q; for another, run chmod with exec", in.Mode)
		}
	}
	if encoding, err := checkEncoding(in.Encoding); err != nil || encoding != asBase64 {
		return []byte(in.Content), mode, err
	}
	if data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(in.Content, "=\r\n ")); err != nil {
		return nil, 0, fmt.Errorf("content is not base64 (%w); for plain text, leave encoding out", err)
	}
	return data, mode, nil
}

func (c call) fileWrite(ctx context.Context, in writeArguments) (done, error) {
	data, mode, err := in.parse()
	if err != nil {
		return done{}, err
	}
	err = c.writers.inTurn(ctx, c.principal.Org, in.Sprite, func() error { return c.files(in.onFile).WriteFile(ctx, in.Path, data, mode) })
	return done{fmt.Sprintf("Wrote %d bytes to %s.", len(data), oneLine(in.Path))}, err
}

type editArguments struct {
	onFile
	OldText    string `json:"old_text" jsonschema:"Exactly as in the file, with its whitespace"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence"`
}

type editResult struct {
	Replaced int `json:"replaced" jsonschema:"How many occurrences"`
}

func (r editResult) text() string {
	if r.Replaced == 1 {
		return "Replaced 1 occurrence."
	}
	return fmt.Sprintf("Replaced %d occurrences.", r.Replaced)
}

var errTooLongToEdit = fmt.Errorf("file_edit is for files of up to %d bytes, before and after; use exec with sed or the like", maxEditBytes)

func (c call) fileEdit(ctx context.Context, in editArguments) (result editResult, err error) {
	files := c.files(in.onFile)
	err = c.writers.inTurn(ctx, c.principal.Org, in.Sprite, func() error {
		part, size, err := files.OpenPart(ctx, in.Path, 0, maxEditBytes)
		if err != nil {
			return err
		}
		defer part.Close()
		if size > maxEditBytes {
			return errTooLongToEdit
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return err
		}
		if data, result.Replaced, err = in.apply(data); err != nil {
			return err
		}
		return files.WriteFile(ctx, in.Path, data, 0)
	})
	return result, err
}

// apply works on bytes, so the rest of the file stays as it is in any encoding.
func (in editArguments) apply(data []byte) (edited []byte, count int, err error) {
	old := []byte(in.OldText)
	count = bytes.Count(data, old)
	switch {
	case count == 0 && bytes.Contains(data, bytes.ReplaceAll(old, []byte("\n"), []byte("\r\n"))):
		return nil, 0, errors.New(`the file's lines end in \r\n, and those of old_text in \n; write \r\n in old_text and new_text`)
	case count == 0 && bytes.IndexByte(data, 0) >= 0:
		return nil, 0, errors.New("old_text is not in the file, which is binary or UTF-16; change it with exec")
	case count == 0:
		return nil, 0, errors.New("old_text is not in the file; call file_read, and copy the text exactly")
	case !in.ReplaceAll && bytes.Index(data, old) != bytes.LastIndex(data, old): // count misses those that overlap
		return nil, 0, fmt.Errorf("old_text occurs %d times; add text around it until it is unique, or set replace_all", max(count, 2))
	case len(data)+count*(len(in.NewText)-len(old)) > maxEditBytes:
		return nil, 0, errTooLongToEdit
	}
	return bytes.ReplaceAll(data, old, []byte(in.NewText)), count, nil
}

type listFilesArguments struct {
	onFile
	Offset int `json:"offset,omitempty" jsonschema:"How many entries to skip"`
}

type fileEntry struct {
	Name     string    `json:"name"`
	Type     string    `json:"type" jsonschema:"file, directory or symlink"`
	Size     int64     `json:"size"`
	Mode     string    `json:"mode"`
	Modified time.Time `json:"modified_at"`
}

func toFileEntry(f client.FileInfo) fileEntry {
	e := fileEntry{shorten(f.Name, maxNameShown), "file", f.Size, fmt.Sprintf("%04o", uint32(f.Mode.Perm())), f.ModTime.Truncate(time.Second)}
	if f.IsDir() {
		e.Type = "directory"
	} else if f.Mode&fs.ModeSymlink != 0 {
		e.Type = "symlink"
	}
	return e
}

func (e fileEntry) text() string {
	return fmt.Sprintf("%s %s %d %s", e.Type, e.Mode, e.Size, oneLine(e.Name))
}

type fileList struct {
	Entries    []fileEntry `json:"entries"`
	Total      int         `json:"total"`
	NextOffset int         `json:"next_offset,omitempty" jsonschema:"Where to go on, unless this is the end"`
}

func (l fileList) text() string {
	text := lines(l.Entries, fmt.Sprintf("No entries here; the directory has %d.", l.Total))
	if l.NextOffset > 0 {
		text += fmt.Sprintf("\nThe directory has %d entries. To go on, call file_list with offset %d.", l.Total, l.NextOffset)
	}
	return text
}

func (c call) fileList(ctx context.Context, in listFilesArguments) (fileList, error) {
	all, err := c.files(in.onFile).ReadDir(ctx, in.Path)
	start, end := min(in.Offset, len(all)), min(in.Offset+maxFilesListed, len(all))
	list := fileList{Entries: jsonapi.Convert(all[start:end], toFileEntry), Total: len(all)}
	if end < len(all) {
		list.NextOffset = end
	}
	return list, err
}

type deleteArguments struct {
	onFile
	Recursive bool `json:"recursive,omitempty" jsonschema:"Delete a directory with all that is in it"`
}

func (c call) fileDelete(ctx context.Context, in deleteArguments) (done, error) {
	remove := c.files(in.onFile).Remove
	if in.Recursive {
		remove = c.files(in.onFile).RemoveTree
	}
	err := remove(ctx, in.Path)
	if e, ok := errors.AsType[*client.Error](err); ok && e.Code == "ENOTEMPTY" && !in.Recursive {
		err = withSequel{err, "To delete all that is in it, set recursive."}
	}
	return done{"Deleted " + oneLine(in.Path) + "."}, err
}
