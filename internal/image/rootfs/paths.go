package rootfs

import (
	"errors"
	"hash/maphash"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
	packed "github.com/roostvm/roost/internal/tartree/layer"
)

// mkfs.erofs recurses, and names each file by its whole path on the host. Version
// 1.5 cuts the last byte off a name of 255.
const (
	maxName  = 254
	maxPath  = 3072
	maxDepth = 255
)

// maxSteps bounds the elements that are walked for one path, with those of its links.
const maxSteps = 1024

const (
	errTooLong refusal = "has a name, a path or a link that is too long"
	errEscapes refusal = "goes through a symbolic link that leaves the image's root"
	errLoops   refusal = "goes through too many symbolic links"
)

func (t *Tree) tooLong(name, whole string) bool {
	depth := strings.Count(whole, "/")
	if t.onDisk() {
		return len(whole) > packed.MaxPath || depth >= packed.MaxDepth
	}
	return len(name) > maxName || len(whole) > maxPath || depth >= maxDepth
}

// Clean returns a tar member's name relative to the root, which is ".". It
// refuses a name that climbs out.
func Clean(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return "", fault.New(fault.Invalid, "the path %.200q leaves the image's root", name)
	}
	return clean, nil
}

// pathMap is keyed by hashes, so that an entry costs a few bytes however long its path.
type pathMap map[uint64]bool

var pathSeed = maphash.MakeSeed()

func keyOf(path string) uint64 { return maphash.String(pathSeed, path) }

func (m pathMap) has(path string) bool {
	_, ok := m[keyOf(path)]
	return ok
}

// dir is an open directory of the tree.
type dir struct {
	fd int
	// path has no link in it.
	path string
}

func (d dir) close() { _ = unix.Close(d.fd) }

func (d dir) join(name string) string { return path.Join(d.path, name) }

// change runs f, and keeps the directory's time as its own entry gave it.
func (d dir) change(f func() error) error {
	var st unix.Stat_t
	if err := unix.Fstat(d.fd, &st); err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	return setTime(d.fd, ".", st.Mtim)
}

// open fails with ELOOP if there is a link in path.
func (t *Tree) open(path string) (dir, error) {
	how := unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	fd, err := unix.Openat2(t.root, path, &how)
	return dir{fd, path}, err
}

// purpose says what resolve does where the way is not plain.
type purpose int

const (
	toRead purpose = iota
	// toWrite makes the directories that are missing.
	toWrite
	// toHide looks for what the lower layers have, so the present one's links lead nowhere.
	toHide
)

// resolve opens a directory as a process in the image would: an absolute link
// starts again at the image's root.
func (t *Tree) resolve(name string, why purpose) (dir, error) {
	if d, err := t.open(name); !errors.Is(err, unix.ELOOP) && !errors.Is(err, unix.ENOENT) {
		return d, err
	}
	at, ahead := ".", name
	for steps := 0; ahead != ""; steps++ {
		var element string
		element, ahead, _ = strings.Cut(ahead, "/")
		switch {
		case steps == maxSteps:
			return dir{}, errLoops
		case element == ".." && at == ".":
			return dir{}, errEscapes
		case element == "", element == ".", element == "..":
			at = path.Join(at, element)
			continue
		}
		target, err := t.step(at, element, why)
		switch {
		case err != nil:
			return dir{}, err
		case target == "":
			at = path.Join(at, element)
		case path.IsAbs(target):
			at, ahead = ".", target+"/"+ahead
		default:
			ahead = target + "/" + ahead
		}
	}
	return t.open(at)
}

// step looks at one element of a path, and returns its target if it is a link.
func (t *Tree) step(at, name string, why purpose) (target string, err error) {
	d, err := t.open(at)
	if err != nil {
		return "", err
	}
	defer d.close()
	n, err := unix.Readlinkat(d.fd, name, t.buffer[:unix.PathMax])
	switch {
	case errors.Is(err, unix.EINVAL): // it is no link
		return "", nil
	case errors.Is(err, unix.ENOENT) && why == toWrite:
		if err := t.meter.addEntry(); err != nil {
			return "", err
		}
		return "", t.place(d, name, entry{Header: impliedDir()})
	case err != nil:
		return "", err
	case why == toHide && t.fresh.has(d.join(name)):
		return "", unix.ENOENT
	}
	return string(t.buffer[:n]), nil
}

func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }
