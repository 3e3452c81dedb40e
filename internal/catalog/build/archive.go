package build

import (
	"archive/tar"
	"errors"
	"io"
	"strings"

	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/tartree/subtree"
)

// unpack writes what a file of the context holds as if it were a directory. It
// reports false, and writes nothing, if the file is no tar archive.
func (c *Context) unpack(to *tar.Writer, source subtree.Source) (isArchive bool, _ error) {
	if source.Typeflag != tar.TypeReg {
		return false, nil
	}
	file, err := c.Open(source.Path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	plain, err := oci.Decompress(file)
	if err != nil {
		return false, nil
	}
	defer plain.Close()
	archive := newEntries(plain, c.limit)
	h, err := archive.Next()
	if err != nil {
		return false, nil
	}
	for ; err == nil; h, err = archive.Next() {
		if err := repack(to, h, archive); err != nil {
			return true, damaged(source.Name, err)
		}
	}
	if errors.Is(err, io.EOF) {
		return true, nil
	}
	return true, damaged(source.Name, err)
}

func repack(to *tar.Writer, h *tar.Header, contents io.Reader) error {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := localName(h.Name)
	if err != nil {
		return err
	}
	out := tar.Header{
		Typeflag: h.Typeflag, Name: subtree.Within + name[1:], Linkname: h.Linkname, Size: h.Size, Mode: h.Mode & 0o7777,
		Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime, Format: tar.FormatPAX, PAXRecords: map[string]string{},
	}
	for key, value := range h.PAXRecords {
		if strings.HasPrefix(key, "SCHILY.xattr.") {
			out.PAXRecords[key] = value
		}
	}
	switch h.Typeflag {
	case tar.TypeGNUSparse:
		out.Typeflag = tar.TypeReg
	case tar.TypeLink:
		if name, err = localName(h.Linkname); err != nil {
			return err
		}
		out.Linkname = subtree.Within + name[1:]
	}
	if err := to.WriteHeader(&out); err != nil {
		return err
	}
	_, err = io.Copy(to, contents)
	return err
}
