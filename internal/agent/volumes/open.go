package volumes

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// openMode lets any user write to a volume, whatever its id in the next machine's image.
const openMode = 0o777

// opened is a volume that Tree can reach.
type opened struct {
	// top is held in a VM, where no other mount is under it and no process can move it.
	// It is nil under gVisor, where the volume stays at its source.
	top     *os.File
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
			o.top, err = os.Open(source)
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
		_ = inTop(source, func(d dir) error { return d.removeAll(uploadsDir) }) // a failure costs only space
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
	tree := &Tree{top: dir{top: true}, uploads: &o.uploads, device: o.top != nil}
	if tree.device {
		tree.top, err = dir{o.top, true}.openDir(".")
	} else {
		tree.top.File, err = os.Open(wire.VolumeSource(place))
	}
	return tree, err
}

func inTop(source string, f func(dir) error) error {
	top, err := os.Open(source)
	if err != nil {
		return err
	}
	defer top.Close()
	return f(dir{top, true})
}

// claim gives an owner and a mode to a volume's top, if that is empty and has those of a new one.
func (d dir) claim(a attributes) error {
	if st, err := fstat(d.File); err != nil || attributesOf(st, 0o7777) != (attributes{mode: 0o755}) {
		return err
	}
	if _, err := d.Readdirnames(1); !errors.Is(err, io.EOF) {
		return err
	}
	return a.applyTo(d.File)
}
