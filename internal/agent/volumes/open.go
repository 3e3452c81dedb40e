package volumes

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// openMode lets any user write to a volume, whatever its id in the next machine's image.
const openMode = 0o777

// opened is a volume that Tree can reach.
type opened struct {
	// root is held in a VM, where no other mount is under it and no process can move it.
	// It is nil under gVisor, where the volume stays at its source.
	root    *os.Root
	uploads uploads
}

// openLocked readies the volume at a place, and returns where its files are until done.
func (t *Table) openLocked(place int, readOnly bool) (source string, done func(), err error) {
	source, done = wire.VolumeSource(place), func() {}
	o := &opened{}
	if device := deviceAt(place); device != "" {
		aside, err := mountAside(device, readOnly)
		if err != nil {
			return "", nil, err
		}
		if source, err = aside.files(); err == nil {
			o.root, err = os.OpenRoot(source)
		}
		if err == nil && !readOnly {
			var top *os.File
			if top, err = os.Open(aside.top()); err == nil {
				t.writable = append(t.writable, top)
			}
		}
		if done = aside.remove; err != nil {
			done()
			return "", nil, err
		}
	}
	if !readOnly {
		_ = os.RemoveAll(source + "/" + uploadsDir) // a failure costs only space
	}
	t.opened = append(t.opened[:place], o)
	return source, done, nil
}

// Open readies a helper's one volume for Tree, and mounts it at no path.
func (t *Table) Open() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.opened) > 0 {
		return nil
	}
	_, done, err := t.openLocked(0, false)
	if err == nil {
		done()
	}
	return err
}

// Tree returns the files of the volume at a place. The caller closes it.
func (t *Table) Tree(place int) (_ *Tree, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place < 0 || place >= len(t.opened) {
		return nil, errno.New(unix.ENODEV, "the machine has not mounted that volume")
	}
	o := t.opened[place]
	tree := &Tree{uploads: &o.uploads, device: o.root != nil}
	if tree.device {
		tree.root, err = o.root.OpenRoot(".")
	} else {
		tree.root, err = os.OpenRoot(wire.VolumeSource(place))
	}
	return tree, err
}
