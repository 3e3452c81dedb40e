package sftpserver

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

const (
	// A request is its length, its type, an id, and for rmdir a path with its own length.
	typeAt, pathLengthAt, pathAt = 4, 9, 13
	typeRmdir                    = 15
	maxRequest                   = 256 << 10 // as in package sftp
)

// requests passes on a client's requests, and puts a slash after the path of each rmdir.
// Package sftp would delete a file as readily as a directory, and the kernel then refuses.
type requests struct {
	from    io.Reader
	pending bytes.Buffer
}

func (r *requests) Read(p []byte) (int, error) {
	if r.pending.Len() == 0 {
		if err := r.next(); err != nil {
			return 0, err
		}
	}
	return r.pending.Read(p)
}

func (r *requests) next() error {
	r.pending.Reset()
	if _, err := io.CopyN(&r.pending, r.from, typeAt); err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(r.pending.Bytes())
	if length > maxRequest {
		return errors.New("a request is too long")
	}
	if _, err := io.CopyN(&r.pending, r.from, int64(length)); err != nil {
		return err
	}
	if request := r.pending.Bytes(); len(request) > pathAt && request[typeAt] == typeRmdir {
		binary.BigEndian.PutUint32(request, length+1)
		binary.BigEndian.PutUint32(request[pathLengthAt:], uint32(len(request)-pathAt+1))
		r.pending.WriteByte('/')
	}
	return nil
}
