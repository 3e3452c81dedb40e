package console

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
)

// pathWithin returns the path of a new name in a folder. White space is part of a name.
func pathWithin(dir, name string) (string, error) {
	switch {
	case !path.IsAbs(dir):
		return "", fault.New(fault.Invalid, "the folder's path must start with a slash")
	case strings.TrimSpace(name) == "" || name == "." || name == "..":
		return "", fault.New(fault.Invalid, "a name cannot be blank, . or ..")
	case strings.Contains(name, "/"):
		return "", fault.New(fault.Invalid, "a name cannot hold a slash")
	}
	return path.Join(dir, name), nil
}

// checkFree refuses a path that something has, since the API would replace it.
func checkFree(ctx context.Context, files client.Files, file string) error {
	_, err := files.Stat(ctx, file)
	if err == nil {
		return fault.New(fault.Conflict, "the name %s is taken; choose another", baseName(file))
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// makeFolder unpacks an empty archive, for which the API makes the folder and its parents.
func makeFolder(ctx context.Context, files client.Files, dir string) error {
	var empty bytes.Buffer
	if err := tar.NewWriter(&empty).Close(); err != nil {
		return err
	}
	return files.WriteTar(ctx, dir, &empty)
}

func askNewFolder(w http.ResponseWriter, r request) error { return show(w, r, newFolderDialog(r)) }

func createFolder(w http.ResponseWriter, r request) error {
	files := r.machine().Files()
	dir, err := pathWithin(r.file(), r.form().values.Get("name"))
	if err != nil {
		return err
	}
	if err := checkFree(r.Context(), files, dir); err != nil {
		return err
	}
	if err := makeFolder(r.Context(), files, dir); err != nil {
		return err
	}
	return done(w, "Created "+baseName(dir)+".")
}

func askRename(w http.ResponseWriter, r request) error { return show(w, r, renameDialog(r)) }

func renameFile(w http.ResponseWriter, r request) error {
	files, old := r.machine().Files(), r.file()
	renamed, err := pathWithin(path.Dir(old), r.form().values.Get("name"))
	if err != nil {
		return err
	}
	if renamed == old {
		return done(w, "")
	}
	if err := checkFree(r.Context(), files, renamed); err != nil {
		return err
	}
	if err := files.Rename(r.Context(), old, renamed); err != nil {
		return err
	}
	return done(w, "Renamed "+baseName(old)+" to "+baseName(renamed)+".")
}

// deleteFile takes a folder's contents only if the visitor was warned of that.
func deleteFile(w http.ResponseWriter, r request) error {
	remove := r.machine().Files().Remove
	if r.URL.Query().Has("tree") {
		remove = r.machine().Files().RemoveTree
	}
	if !path.IsAbs(r.file()) {
		return fault.New(fault.Invalid, "the path must start with a slash")
	}
	if err := remove(r.Context(), r.file()); err != nil {
		return err
	}
	return done(w, "Deleted "+baseName(r.file())+".")
}
