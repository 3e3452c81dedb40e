package wire

// The file calls that are made for a user of the caller's choice. They have root's rights,
// and give what they make to that user. Under a policy that forbids new privileges they
// have only the user's own.
const (
	// OpUserStat and OpUserMakeDir take a UserPath and reply with a Details. The second
	// makes the parents too, and fails with EEXIST at a directory and ENOTDIR at a file.
	OpUserStat    Op = "user-stat"
	OpUserMakeDir Op = "user-make-dir"
	// OpUserList takes a UserList and answers with a list of Details.
	OpUserList Op = "user-list"
	// OpUserMove takes a UserMove, makes the parents of its Dest, and replies with a Details.
	OpUserMove Op = "user-move"
	// OpUserRemove takes a UserPath, and removes a file or a tree if there is one.
	OpUserRemove Op = "user-remove"
	// OpUserRead takes a UserRead and answers as OpReadFile does.
	OpUserRead Op = "user-read"
	// OpUserWrite takes a UserWrite and then the data, and replies with an Entry.
	OpUserWrite Op = "user-write"
	// OpUserWatch takes a UserWatch. It replies once the directory is watched, and then
	// sends each DirChange as an item. A change that would be missed ends it with an error.
	OpUserWatch Op = "user-watch"
	// OpAddWatcher takes a UserWatch, and replies with the id of a watcher that outlasts the call.
	OpAddWatcher Op = "add-watcher"
	// OpTakeChanges takes that id, and answers with a list of each DirChange since the last one.
	OpTakeChanges Op = "take-changes"
	// OpRemoveWatcher takes that id.
	OpRemoveWatcher Op = "remove-watcher"
)

// UserPath names a file on behalf of a user.
type UserPath struct {
	// Path starts at the user's home unless it is absolute. An empty one is where the
	// user's commands start.
	Path string `json:"path"`
	// User is the machine's own if it is empty. One that is missing gives CodeUnknownUser.
	User string `json:"user,omitzero"`
}

// UserList describes a listing.
type UserList struct {
	UserPath
	// Depth is how many levels it has, and at least 1.
	Depth int `json:"depth,omitzero"`
}

// UserMove describes a rename.
type UserMove struct {
	UserPath
	Dest string `json:"dest"`
}

// UserRead describes a download.
type UserRead struct {
	UserPath
	FileStart
}

// UserWrite describes a file to replace, along with all of its metadata.
type UserWrite struct {
	UserPath
	Metadata map[string]string `json:"metadata,omitzero"`
}

// UserWatch names a directory to follow.
type UserWatch struct {
	UserPath
	Recursive bool `json:"recursive,omitzero"`
	// Details asks for a description of each file that has changed and is still there.
	Details bool `json:"details,omitzero"`
}

// Details is an Entry in full. A symbolic link whose target exists is described as that.
type Details struct {
	Entry
	// Owner and Group are names, or the numbers of those that have none.
	Owner string `json:"owner"`
	Group string `json:"group"`
	// Target is set for a symbolic link: its end as an absolute path, or else what it holds.
	Target   string            `json:"target,omitzero"`
	Metadata map[string]string `json:"metadata,omitzero"`
}

// DirChange is a change in a watched directory.
type DirChange struct {
	// Kind is that of a FileEvent, other than FileMissed.
	Kind string `json:"kind"`
	// Name is relative to the directory.
	Name    string   `json:"name"`
	Details *Details `json:"details,omitzero"`
}
