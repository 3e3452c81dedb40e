package client

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"unicode/utf8"
)

// edit is the body of each call that changes files where they are.
type edit struct {
	Source    string `json:"source,omitempty"`
	Dest      string `json:"dest,omitempty"`
	Path      string `json:"path,omitempty"`
	Mode      string `json:"mode,omitempty"`
	UID       string `json:"uid,omitempty"`
	GID       string `json:"gid,omitempty"`
	Recursive bool   `json:"recursive,omitempty"`
	Preserve  bool   `json:"preserveAttrs,omitempty"`
	AsRoot    bool   `json:"asRoot,omitempty"`
}

func (f Files) edit(ctx context.Context, route string, body edit) error {
	if err := cmp.Or(checkName(body.Source), checkName(body.Dest), checkName(body.Path)); err != nil {
		return err
	}
	body.AsRoot = f.asRoot
	return f.machine.client.call(ctx, request{method: http.MethodPost, path: f.machine.path("/fs/" + route), json: body})
}

// checkName refuses a name that JSON would turn into another file's.
func checkName(path string) error {
	if !utf8.ValidString(path) {
		return fmt.Errorf("%w: the path %q is not valid UTF-8; reach the file with a command", ErrInvalid, path)
	}
	return nil
}

// Rename gives a file or a tree the name dest, and replaces a file or an empty
// directory that has it. Across filesystems, the source goes only once a whole
// copy is in place.
func (f Files) Rename(ctx context.Context, source, dest string) error {
	return f.edit(ctx, "rename", edit{Source: source, Dest: dest})
}

// CopyOptions adjusts [Files.Copy].
type CopyOptions struct {
	// Recursive lets the source be a directory, which is merged into one that exists.
	Recursive bool
	// Preserve keeps modes, times, hard links and, for root, owners.
	Preserve bool
}

// Copy makes dest a copy of source, within the machine. Each file is replaced
// whole; a tree is not. Links within a tree are copied as links.
func (f Files) Copy(ctx context.Context, source, dest string, options CopyOptions) error {
	return f.edit(ctx, "copy", edit{Source: source, Dest: dest, Recursive: options.Recursive, Preserve: options.Preserve})
}

// Chmod sets a file's permission, set-id and sticky bits.
func (f Files) Chmod(ctx context.Context, path string, mode fs.FileMode) error {
	return f.edit(ctx, "chmod", edit{Path: path, Mode: octal(mode)})
}

// ChmodTree is [Files.Chmod] for path and everything under it but links.
func (f Files) ChmodTree(ctx context.Context, path string, mode fs.FileMode) error {
	return f.edit(ctx, "chmod", edit{Path: path, Mode: octal(mode), Recursive: true})
}

func octal(mode fs.FileMode) string {
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return fmt.Sprintf("%04o", bits)
}

// Chown sets a file's user and group, each a name or a decimal id. An empty one
// stays as it is. Most changes need [Files.AsRoot].
func (f Files) Chown(ctx context.Context, path, user, group string) error {
	return f.edit(ctx, "chown", edit{Path: path, UID: user, GID: group})
}

// ChownTree is [Files.Chown] for path and everything under it. It changes the
// links there, and not what they lead to.
func (f Files) ChownTree(ctx context.Context, path, user, group string) error {
	return f.edit(ctx, "chown", edit{Path: path, UID: user, GID: group, Recursive: true})
}
