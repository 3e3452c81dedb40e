package oci

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/rootfs"
)

const (
	maxMembers    = 20_000
	maxMemberName = 512
	maxLinkChain  = 8
	// roomStep is how much is stored between two looks at the free space.
	roomStep = 16 << 20
)

var (
	errTruncated = fault.New(fault.Invalid, "the archive is truncated; make or copy it again")
	errNoImage   = fault.New(fault.Invalid, "this is not an OCI or Docker image archive; make one with docker save (not docker export), podman save or skopeo copy")
)

// Archive is a tar of images, in the OCI layout or as "docker save" writes it.
// Its manifests may come last, so it is kept in a file. No member's name is ever
// a path on the host.
type Archive struct {
	file    *os.File
	members map[string]member
}

// member is a part of the archive's file, or a link to another member.
type member struct {
	offset, size int64
	link         string
}

// ReadArchive reads all of r, which may be compressed, into a nameless file in dir.
func ReadArchive(ctx context.Context, r io.Reader, dir string, limits rootfs.Limits) (_ *Archive, err error) {
	file, err := os.CreateTemp(dir, "archive")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	// Compressed data can go on for ever and yield nothing.
	plain, err := Decompress(&spool{ctx: ctx, r: r, w: io.Discard, limits: limits})
	if err != nil {
		return nil, within("the archive", err)
	}
	defer plain.Close()
	a := &Archive{file: file, members: map[string]member{}}
	return a, a.index(&spool{ctx: ctx, r: plain, w: file, limits: limits})
}

// Close frees the archive's space.
func (a *Archive) Close() error { return a.file.Close() }

func (a *Archive) index(s *spool) error {
	members := tar.NewReader(s)
	for count := 0; ; count++ {
		header, err := members.Next()
		switch {
		case s.err != nil:
			return within("the archive", s.err)
		case err != nil && count == 0:
			return errNoImage
		case err != nil && s.starved:
			return errTruncated
		case errors.Is(err, io.EOF):
			if _, err := io.Copy(io.Discard, s); err != nil { // for the compression's checksum
				return within("the archive", err)
			}
			return nil
		case err != nil:
			return fault.New(fault.Invalid, "the archive is damaged: %v", err)
		case count == maxMembers:
			return fault.New(fault.TooLarge, "the archive has over %d files, so it is not one of images; make one with docker save (not docker export)", maxMembers)
		}
		if err := a.note(header, s.offset); err != nil {
			return err
		}
	}
}

func (a *Archive) note(h *tar.Header, offset int64) error {
	name, err := rootfs.Clean(h.Name)
	if err != nil || max(len(name), len(h.Linkname)) > maxMemberName {
		return err
	}
	var m member
	switch {
	case h.Typeflag == tar.TypeReg:
		m = member{offset: offset, size: h.Size}
	case h.Typeflag == tar.TypeLink, h.Typeflag == tar.TypeSymlink && path.IsAbs(h.Linkname):
		m.link = h.Linkname
	case h.Typeflag == tar.TypeSymlink: // Docker's way to store a layer once
		m.link = path.Join(path.Dir(name), h.Linkname)
	default:
		return nil
	}
	// Copies, since a header's strings keep all of its records alive.
	m.link = strings.Clone(m.link)
	a.members[strings.Clone(name)] = m
	return nil
}

func (a *Archive) find(wanted string) (member, error) {
	for name, links := wanted, 0; links < maxLinkChain; links++ {
		clean, err := rootfs.Clean(name)
		if err != nil {
			return member{}, err
		}
		m, ok := a.members[clean]
		if !ok {
			break
		} else if m.link == "" {
			return m, nil
		}
		name = m.link
	}
	return member{}, fault.New(fault.Invalid, "the archive lacks %.200q; it is incomplete, or was saved for another architecture", wanted)
}

// named returns a member as a blob, which fails to open if there is none.
func (a *Archive) named(name string) blob {
	m, err := a.find(name)
	return blob{size: m.size, open: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(a.file, m.offset, m.size)), err
	}}
}

func (a *Archive) manifest(d v1.Descriptor) blob { return a.blob(d) }

func (a *Archive) blob(d v1.Descriptor) blob {
	b := a.named(path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex))
	b.size, b.digest = d.Size, d.Digest
	return b
}

// spool copies what is read through it, within the limits. Its first error lasts.
type spool struct {
	ctx    context.Context
	r      io.Reader
	w      io.Writer
	limits rootfs.Limits

	offset, roomUntil int64
	// starved is set once a read wanted more than there was.
	starved bool
	err     error
}

func (s *spool) Read(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.r.Read(p)
	if err == io.EOF {
		s.starved = s.starved || n < len(p)
	} else if s.err = err; err != nil {
		return 0, err
	}
	if s.err = s.keep(p[:n]); s.err != nil {
		return 0, s.err
	}
	return n, err
}

func (s *spool) keep(data []byte) error {
	s.offset += int64(len(data))
	if err := errors.Join(s.ctx.Err(), s.limits.CheckSize(s.offset)); err != nil {
		return err
	}
	if s.offset > s.roomUntil {
		s.roomUntil = s.offset + roomStep
		if err := s.limits.CheckRoom(roomStep); err != nil {
			return err
		}
	}
	_, err := s.w.Write(data)
	if errors.Is(err, syscall.ENOSPC) {
		return rootfs.ErrNoRoom
	}
	return err
}
