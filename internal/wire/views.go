package wire

import "time"

// ViewsDir is where a guest shows its checkpoints, each in a directory.
const ViewsDir = "/.sprite/checkpoints"

// The calls by which a VM reads disks that are not its own.
const (
	// OpLendDisks lasts as long as the link. The agent sends a DiskRead as an Item
	// and waits for the host's answer: one Data with all the bytes, or an Error
	// that does not end the call.
	OpLendDisks Op = "lend-disks"
	// OpShowViews takes the []View that ViewsDir is to hold.
	OpShowViews Op = "show-views"
	// OpDiff takes a Diff and lists each Change. Only a helper VM is asked.
	OpDiff Op = "diff"
)

// The calls to a sandbox, whose views the host mounts. Both take a []string of ids.
const (
	// OpBusyViews replies with those in which a process has something open.
	OpBusyViews Op = "busy-views"
	// OpForgetViews drops what the guest has cached of views that are gone.
	OpForgetViews Op = "forget-views"
)

// Disk is a disk that the host lends. The bytes under a key never change.
type Disk struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
}

// DiskRead asks for at most MaxData bytes of a Disk.
type DiskRead struct {
	Key    string `json:"key"`
	Offset int64  `json:"offset"`
	Length int    `json:"length"`
}

// View is a checkpoint to show.
type View struct {
	ID   string `json:"id"`
	Disk Disk   `json:"disk"`
}

// Diff asks how two disks on the guest's image differ. Its paths are bytes, since
// a name need not be UTF-8.
type Diff struct {
	From    Disk      `json:"from"`
	To      Disk      `json:"to"`
	Under   []byte    `json:"under,omitzero"`
	Settled time.Time `json:"settled,omitzero"`
}

// Change is a treediff.Change.
type Change struct {
	Path []byte `json:"path"`
	Kind string `json:"kind"`
	Type string `json:"type"`
}

// CodeTooDeep is the Error of a Diff that met treediff.ErrTooDeep.
const CodeTooDeep = "TOO_DEEP"
