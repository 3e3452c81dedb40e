package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
)

// OpenPart is [Files.Open] for at most length bytes from offset on, or with a negative
// length for all of them. It also returns the size of the whole file.
func (f Files) OpenPart(ctx context.Context, path string, offset, length int64) (part io.ReadCloser, size int64, err error) {
	var header http.Header
	req := f.request(http.MethodGet, "read", path)
	req.answerHeader = &header
	req.query.Set("offset", strconv.FormatInt(offset, 10))
	if length >= 0 {
		req.query.Set("length", strconv.FormatInt(length, 10))
	}
	if part, err = f.machine.client.open(ctx, req); err != nil {
		return nil, 0, err
	}
	if size, err = strconv.ParseInt(header.Get("Roost-File-Size"), 10, 64); err != nil {
		part.Close()
		return nil, 0, errors.New("the server is too old to read a part of a file; upgrade it, or read the whole file")
	}
	return part, size, nil
}
