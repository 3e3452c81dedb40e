package wire

import "time"

// MaxItems is the most entries that a listing may hold. A delete reports no
// more paths than this, however many it removes.
const MaxItems = 200_000

// Path names a file in the guest and says who acts on it.
type Path struct {
	Path string `json:"path"`
	// WorkingDir is what a relative Path resolves against. It is itself relative
	// to the image's WorkDir or else the home directory.
	WorkingDir string `json:"working_dir,omitzero"`
	// AsRoot acts as root in place of the machine's user.
	AsRoot bool `json:"as_root,omitzero"`
}

// Write describes a file to replace.
type Write struct {
	Path
	// Mode holds permission bits as chmod takes them. Nil keeps the old file's,
	// or gives a new file 0644.
	Mode         *uint32 `json:"mode,omitzero"`
	MkdirParents bool    `json:"mkdir_parents,omitzero"`
}

// List describes a listing.
type List struct {
	Path
	Recursive bool `json:"recursive,omitzero"`
	// Pattern is a glob for an entry's name or, if it holds a slash, for its path
	// below the listed directory.
	Pattern string `json:"pattern,omitzero"`
}

// Delete describes a removal.
type Delete struct {
	Path
	Recursive bool `json:"recursive,omitzero"`
}

// The types of an Entry. Devices, sockets and FIFOs count as files.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
)

// Entry describes one file.
type Entry struct {
	Name string `json:"name"`
	// Path is absolute.
	Path string `json:"path"`
	Type string `json:"type"`
	Size int64  `json:"size"`
	// Mode holds permission bits as chmod takes them.
	Mode    uint32    `json:"mode"`
	ModTime time.Time `json:"mod_time"`
}
