package wire

// The calls that change files where they are, and the one that follows changes.
const (
	// OpRename takes a Transfer and replies with an Affected.
	OpRename Op = "rename"
	// OpCopy, OpChmod and OpChown take a Transfer, a Chmod and a Chown, and answer
	// with a list of Affected.
	OpCopy  Op = "copy"
	OpChmod Op = "chmod"
	OpChown Op = "chown"
	// OpWatchFiles takes a WatchFiles. It replies with the absolute paths once they
	// are watched, and then sends each FileEvent as an item.
	OpWatchFiles Op = "watch-files"
)

// Transfer describes a rename or a copy of Path.
type Transfer struct {
	Path
	// Dest is the new name itself, never a directory to put the source in.
	Dest string `json:"dest"`
	// Recursive lets a copy take a directory.
	Recursive bool `json:"recursive,omitzero"`
	// Preserve gives a copy its source's mode, times, hard links and, where that is
	// allowed, owner and extended attributes.
	Preserve bool `json:"preserve,omitzero"`
}

// Chmod describes a change of permission bits.
type Chmod struct {
	Path
	Mode      uint32 `json:"mode"`
	Recursive bool   `json:"recursive,omitzero"`
}

// Chown describes a change of owner.
type Chown struct {
	Path
	// User and Group are names or decimal ids. An empty one stays as it is.
	User      string `json:"user,omitzero"`
	Group     string `json:"group,omitzero"`
	Recursive bool   `json:"recursive,omitzero"`
}

// Affected is a file that a call has made or changed.
type Affected struct {
	Path   string `json:"path,omitzero"`
	Source string `json:"source,omitzero"` // of a rename or a copy
	Bytes  int64  `json:"bytes,omitzero"`  // copied
	UID    uint32 `json:"uid,omitzero"`    // after a chown
	GID    uint32 `json:"gid,omitzero"`
	// Unlisted is set in the last item of a list that grew too long. That item has
	// no path, and stands for this many more files and their Bytes.
	Unlisted int `json:"unlisted,omitzero"`
}

// MaxWatchedPaths is the most paths that one WatchFiles may name.
const MaxWatchedPaths = 32

// WatchFiles names files and directories to follow.
type WatchFiles struct {
	Paths      []string `json:"paths"`
	WorkingDir string   `json:"working_dir,omitzero"`
	AsRoot     bool     `json:"as_root,omitzero"`
	// Recursive takes in the directories below, present and future.
	Recursive bool `json:"recursive,omitzero"`
}

// The kinds of FileEvent. A rename is FileRenamed of the old name and FileCreated
// of the new.
const (
	FileCreated = "create"
	FileWritten = "write"
	FileRemoved = "remove"
	FileRenamed = "rename"
	FileChmod   = "chmod"
	// FileMissed says that some changes go unreported. The watch goes on.
	FileMissed = "missed"
)

// FileEvent is a change to a file.
type FileEvent struct {
	Kind  string `json:"kind"`
	Path  string `json:"path,omitzero"`
	Size  int64  `json:"size,omitzero"`
	IsDir bool   `json:"is_dir,omitzero"`
	// Message says, for FileMissed, what is missed and why.
	Message string `json:"message,omitzero"`
}
