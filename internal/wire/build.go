package wire

// The calls that build an image in a machine. They act as root, on the root
// filesystem alone: no other mount shows. Their archives are those of the package
// tartree/subtree.
const (
	// OpReadTree takes a ReadTree, and answers with an archive.
	OpReadTree Op = "read-tree"
	// OpWriteTree takes a WriteTree, and then an archive.
	OpWriteTree Op = "write-tree"
	// OpBind takes a Bind.
	OpBind Op = "bind"
	// OpEndStep kills every process but the agent, undoes every OpBind, and puts
	// the directories in /run on the root filesystem.
	OpEndStep Op = "end-step"
)

// BuildDir holds a build's own files, which are no part of the image.
const BuildDir = "/.roost/build"

// ReadTree selects files. What roost itself has written is left out.
type ReadTree struct {
	// Sources are paths from the root, and may have wildcards.
	Sources []string `json:"sources"`
	Exclude []string `json:"exclude,omitzero"`
}

// WriteTree says where an archive goes.
type WriteTree struct {
	// Dest is absolute. A lone file takes that name, unless it ends in a slash or
	// names a directory.
	Dest string `json:"dest"`
	// Owner is "user[:group]", and Mode what chmod takes. They replace the archive's.
	Owner string `json:"owner,omitzero"`
	Mode  string `json:"mode,omitzero"`
	// KeepDirs leaves each directory that exists with its own owner and mode.
	KeepDirs bool `json:"keep_dirs,omitzero"`
}

// Bind shows a file or a directory at another path, which need not exist.
type Bind struct {
	Source string `json:"source"`
	Target string `json:"target"`
}
