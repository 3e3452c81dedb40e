package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// ChangeKind says what became of a path.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// PathChange is one path that differs between two states of a machine.
type PathChange struct {
	// Path is the machine's own text, and may hold control characters.
	Path string `json:"path"`
	// RawPath is set if the path is not UTF-8, which leaves Path inexact.
	RawPath []byte     `json:"raw_path,omitempty"`
	Kind    ChangeKind `json:"change"`
	// Type is "file", "directory", "symlink" or "other".
	Type string `json:"type"`
}

// Diff is how one state of a machine's files differs from another.
type Diff struct {
	// From and To are ids of checkpoints, or "Current" for the machine itself.
	From string `json:"from"`
	To   string `json:"to"`
	// Changes has each directory before what is in it, and siblings by name.
	Changes []PathChange `json:"changes"`
	// Truncated says that there are more changes than the limit.
	Truncated bool `json:"truncated"`
}

// DiffOptions says what to compare a checkpoint with.
type DiffOptions struct {
	// To is another checkpoint. Empty means the machine as it is now.
	To string
	// Path narrows the comparison to one absolute path and what is below it.
	Path string
	// Limit is the most changes to list. Zero means the server's own, 100,000.
	Limit int
}

// DiffCheckpoint lists the paths that have changed since a checkpoint. It does
// not wake the machine.
func (m *Machine) DiffCheckpoint(ctx context.Context, id string, options DiffOptions) (Diff, error) {
	query := url.Values{"to": {options.To}, "path": {options.Path}, "limit": {strconv.Itoa(options.Limit)}}
	return fetch[Diff](ctx, m.client, request{method: http.MethodGet, path: m.checkpointPath(id) + "/diff", query: query})
}
