package tartree

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/beneath"
)

// maxPendingBytes bounds the memory for directories that await their modes.
const maxPendingBytes = 64 << 20

var (
	// ErrInvalid means that an archive is damaged, cut short or unsafe.
	ErrInvalid = errors.New("invalid archive")

	errNotDirectory error = syscall.ENOTDIR
)

// Unpack extracts an archive into top, which it makes if missing. Each file is
// replaced whole, and a directory that exists already keeps its permissions.
//
// The archive may be hostile. Nothing outside top is touched, whatever links the
// archive or top holds. Owners and the setuid, setgid and sticky bits are
// dropped, and devices and FIFOs are skipped. A truncated archive is an error.
func Unpack(r io.Reader, top string) error {
	_, err := os.Stat(top)
	madeRoot := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(top, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: dir{Root: root}, madeRoot: madeRoot, buf: make([]byte, copyBuffer)}
	defer u.leaveParent()
	err = u.entries(r)
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, beneath.ErrOutside) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return errors.Join(err, u.finishDirectories())
}

type unpacker struct {
	root     dir
	madeRoot bool
	buf      []byte

	// parent is the last entry's directory. Neighbours share it, which saves
	// walking the path for each operation.
	parent     dir
	parentName string

	// pending holds the new directories. Their modes and times are set last,
	// since filling one needs write permission and changes its time.
	pending      []directory
	pendingBytes int
}

type directory struct {
	name    string
	mode    fs.FileMode
	modTime time.Time
}

// strictReader makes the end of the input an error. tar.Reader stops at the end
// marker, and would otherwise accept an archive that is cut between entries.
type strictReader struct{ io.Reader }

func (s strictReader) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err == io.EOF {
		if n > 0 {
			return n, nil
		}
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func (u *unpacker) entries(r io.Reader) error {
	archive := tar.NewReader(strictReader{r})
	for {
		h, err := archive.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if err := u.entry(h, archive); err != nil {
			return fmt.Errorf("unpack %.200q: %w", h.Name, err)
		}
	}
}

func localName(name string) (string, error) {
	const maxPath = 4096
	local := filepath.FromSlash(path.Clean(name))
	if len(name) > maxPath || !filepath.IsLocal(local) {
		return "", fmt.Errorf("%w: the name leads outside the directory", ErrInvalid)
	}
	return local, nil
}

func (u *unpacker) entry(h *tar.Header, contents io.Reader) error {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := localName(h.Name)
	if err != nil {
		return err
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return u.directory(name, h)
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.replace(name, func(temp string) error { return u.file(temp, h, contents) })
	case tar.TypeSymlink:
		return u.replace(name, func(temp string) error {
			return u.parent.Symlink(filepath.FromSlash(h.Linkname), temp)
		})
	case tar.TypeLink:
		return u.hardLink(name, h)
	}
	return nil
}

func (u *unpacker) enterParent(name string) (err error) {
	if name = filepath.Dir(name); u.parent.Root == nil || u.parentName != name {
		u.leaveParent()
		u.parentName = name
		u.parent, err = u.root.enter(name)
	}
	return err
}

func (u *unpacker) leaveParent() {
	if u.parent.Root != nil {
		u.parent.Close()
		u.parent = dir{}
	}
}

// replace has create make an entry under a temporary name in u.parent, and then
// moves it into place.
func (u *unpacker) replace(name string, create func(temp string) error) error {
	if err := u.enterParent(name); err != nil {
		return err
	}
	temp := ".roost-" + rand.Text()
	err := create(temp)
	if err == nil {
		err = u.parent.Rename(temp, filepath.Base(name))
	}
	if err != nil {
		_ = u.parent.Remove(temp) // it may never have been made
	}
	return err
}

func (u *unpacker) file(temp string, h *tar.Header, contents io.Reader) error {
	f, err := u.parent.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Hiding ReadFrom keeps the copy on our buffer.
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, contents, u.buf)
	if err == nil {
		err = f.Chmod(fs.FileMode(h.Mode).Perm())
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return u.parent.Chtimes(temp, time.Time{}, h.ModTime)
}

func (u *unpacker) hardLink(name string, h *tar.Header) error {
	target, err := localName(h.Linkname)
	if err != nil {
		return err
	}
	return u.root.at(target, false, func(from dir, oldName string) error {
		old, err := from.Lstat(oldName)
		if err == nil {
			err = u.enterParent(name)
		}
		if err != nil {
			return err
		}
		// Renaming onto another name of the same file would leave both in place.
		if existing, err := u.parent.Lstat(filepath.Base(name)); err == nil && os.SameFile(old, existing) {
			return nil
		}
		return u.replace(name, func(temp string) error {
			return u.root.Link(filepath.Join(from.path, oldName), filepath.Join(u.parent.path, temp))
		})
	})
}

func (u *unpacker) directory(name string, h *tar.Header) error {
	made, err := u.makeDirectory(name)
	if err != nil || !made {
		return err
	}
	const overhead = 64
	if u.pendingBytes += len(name) + overhead; u.pendingBytes > maxPendingBytes {
		return fmt.Errorf("%w: too many directories", ErrInvalid)
	}
	u.pending = append(u.pending, directory{name, fs.FileMode(h.Mode).Perm(), h.ModTime})
	return nil
}

func (u *unpacker) makeDirectory(name string) (made bool, err error) {
	if name == "." {
		return u.madeRoot, nil
	}
	if err := u.enterParent(name); err != nil {
		return false, err
	}
	err = u.parent.Mkdir(filepath.Base(name), 0o700)
	if !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	return false, u.root.at(name, true, func(parent dir, name string) error {
		info, err := parent.Lstat(name)
		if err == nil && !info.IsDir() {
			err = errNotDirectory
		}
		return err
	})
}

func (u *unpacker) finishDirectories() error {
	for _, d := range slices.Backward(u.pending) {
		err := u.root.at(d.name, true, func(parent dir, name string) error {
			if err := parent.Chtimes(name, time.Time{}, d.modTime); err != nil {
				return err
			}
			return parent.Chmod(name, d.mode)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
