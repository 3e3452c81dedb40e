// Package tartree copies a directory tree through a tar archive. It works on
// every system that the command line runs on.
package tartree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

const copyBuffer = 128 << 10

// Pack writes the tree at dir to w, with names relative to it and "./" first.
// It keeps permissions, modification times, symbolic links and hard links. It
// leaves out owners, devices, sockets and FIFOs. After a failure the archive has
// no end marker, so Unpack refuses it.
func Pack(w io.Writer, dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return &fs.PathError{Op: "pack", Path: dir, Err: errNotDirectory}
	}
	p := packer{tar: tar.NewWriter(w), linked: map[fileID]string{}, buf: make([]byte, copyBuffer)}
	if err := p.directory(dir, ".", info); err != nil {
		return err
	}
	return p.tar.Close()
}

type packer struct {
	tar    *tar.Writer
	linked map[fileID]string // the first name of each file that has several
	buf    []byte
}

type fileID struct{ device, inode uint64 }

func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	return &tar.Header{
		Typeflag: kind,
		Name:     name,
		Mode:     int64(info.Mode().Perm()),
		ModTime:  info.ModTime(),
		Format:   tar.FormatPAX, // the others round times to seconds
	}
}

func (p *packer) directory(source, name string, info fs.FileInfo) error {
	if err := p.tar.WriteHeader(header(tar.TypeDir, name+"/", info)); err != nil {
		return err
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		err := p.entry(filepath.Join(source, entry.Name()), path.Join(name, entry.Name()))
		// A tree in use may lose a file between the listing and the reading.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *packer) entry(source, name string) error {
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		return p.directory(source, name, info)
	case fs.ModeSymlink:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		h := header(tar.TypeSymlink, name, info)
		h.Linkname = filepath.ToSlash(target)
		return p.tar.WriteHeader(h)
	case 0:
		return p.file(source, name, info)
	}
	return nil
}

func (p *packer) file(source, name string, info fs.FileInfo) error {
	id, shared := hardLinkID(info)
	if first, ok := p.linked[id]; ok && shared {
		h := header(tar.TypeLink, name, info)
		h.Linkname = first
		return p.tar.WriteHeader(h)
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	if shared {
		p.linked[id] = name
	}
	h := header(tar.TypeReg, name, info)
	h.Size = info.Size()
	if err := p.tar.WriteHeader(h); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.tar, io.LimitReader(f, h.Size), p.buf)
	if err == nil && n < h.Size {
		return fmt.Errorf("%s shrank while it was read; copy it again", source)
	}
	return err
}
