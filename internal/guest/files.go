package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/wire"
)

// Stat describes a file. It follows a symbolic link whose target exists.
func (c *Client) Stat(ctx context.Context, path wire.Path) (wire.Entry, error) {
	if err := checkPath(path); err != nil {
		return wire.Entry{}, err
	}
	return ask[wire.Entry](ctx, c, wire.Request{Op: wire.OpStat, Path: path})
}

// List describes a directory's entries, in order of name. A file lists as itself.
func (c *Client) List(ctx context.Context, list wire.List) ([]wire.Entry, error) {
	if err := checkPath(list.Path); err != nil {
		return nil, err
	}
	return collect[wire.Entry](ctx, c, wire.Request{Op: wire.OpList, List: list})
}

// Delete removes a file or a tree and returns the paths that it removed.
func (c *Client) Delete(ctx context.Context, del wire.Delete) ([]string, error) {
	if err := checkPath(del.Path); err != nil {
		return nil, err
	}
	return collect[string](ctx, c, wire.Request{Op: wire.OpDelete, Delete: del})
}

// ReadFile opens a regular file. The reader gives exactly the entry's Size in
// bytes, or an error. ctx covers the reading too.
func (c *Client) ReadFile(ctx context.Context, path wire.Path) (io.ReadCloser, wire.Entry, error) {
	return c.ReadFileFrom(ctx, path, 0)
}

// ReadTar reads a directory's tree as a tar archive, with names relative to it.
// A cut stream is an error. ctx covers the reading too.
func (c *Client) ReadTar(ctx context.Context, path wire.Path) (io.ReadCloser, error) {
	d, _, err := c.download(ctx, wire.Request{Op: wire.OpReadTar, Path: path})
	return d, err
}

// WriteFile replaces a file with what r holds, whole or not at all: only if r
// ends with io.EOF. It follows symbolic links.
func (c *Client) WriteFile(ctx context.Context, write wire.Write, r io.Reader) (wire.Entry, error) {
	if err := checkPath(write.Path); err != nil {
		return wire.Entry{}, err
	}
	return c.upload(ctx, wire.Request{Op: wire.OpWriteFile, Write: write}, r)
}

// WriteTar unpacks an archive into a directory, which it makes if missing. Each
// file is replaced whole.
func (c *Client) WriteTar(ctx context.Context, path wire.Path, r io.Reader) error {
	if err := checkPath(path); err != nil {
		return err
	}
	_, err := c.upload(ctx, wire.Request{Op: wire.OpWriteTar, Path: path}, r)
	return err
}

// checkPath refuses a name that JSON would turn into another file's.
func checkPath(p wire.Path) error {
	if utf8.ValidString(p.Path) && utf8.ValidString(p.WorkingDir) {
		return nil
	}
	return &wire.Error{Code: "EINVAL", Message: "the path is not valid UTF-8; reach the file with a command"}
}

func (c *Client) download(ctx context.Context, req wire.Request) (io.ReadCloser, wire.FilePart, error) {
	if err := checkPath(req.Path); err != nil {
		return nil, wire.FilePart{}, err
	}
	call, err := c.open(ctx, req)
	if err != nil {
		return nil, wire.FilePart{}, err
	}
	var entry wire.FilePart
	if err := call.reply(ctx, &entry); err != nil {
		call.close()
		return nil, wire.FilePart{}, err
	}
	return newDownload(ctx, call), entry, nil
}

type download struct {
	wire.DataReader
	call *call
}

func newDownload(ctx context.Context, call *call) *download {
	next := func() (wire.Message, error) { return await(ctx, call.next) }
	return &download{DataReader: wire.DataReader{Next: next}, call: call}
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.DataReader.Read(p)
	if errors.Is(err, wire.ErrMalformed) && !errors.Is(err, ErrLost) {
		err = fmt.Errorf("%w: %w", ErrLost, err)
	}
	return n, err
}

func (d *download) Close() error {
	d.call.close()
	return nil
}

// sized holds a download to the length that the agent announced.
type sized struct {
	io.ReadCloser
	left int64
}

func (s *sized) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.left -= int64(n)
	if s.left < 0 || s.left > 0 && errors.Is(err, io.EOF) {
		return 0, malformed("a file of another size than announced")
	}
	return n, err
}

func (c *Client) upload(ctx context.Context, req wire.Request, r io.Reader) (wire.Entry, error) {
	return uploadFor[wire.Entry](ctx, c, req, r)
}

// uploadFor is upload for an op whose answer has a type of its own.
func uploadFor[T any](ctx context.Context, c *Client, req wire.Request, r io.Reader) (zero T, _ error) {
	call, err := c.open(ctx, req)
	if err != nil {
		return zero, err
	}
	defer call.close()

	// The agent answers a failure at once, which stops the sending.
	sending, answered := context.WithCancel(ctx)
	defer answered()
	var entry T
	answer := make(chan error, 1)
	go func() {
		defer answered()
		answer <- call.reply(ctx, &entry)
	}()

	complete, err := sendAll(sending, call, r)
	if err != nil {
		return zero, err
	}
	if err := <-answer; err != nil {
		return zero, err
	}
	if !complete {
		return zero, malformed("success before the end of the data")
	}
	return entry, nil
}

// sendAll sends r and reports whether it reached the end. The only errors that
// it returns are r's: the call's answer explains the others.
func sendAll(ctx context.Context, call *call, r io.Reader) (complete bool, err error) {
	send := func(m wire.Message) error {
		_, err := await(ctx, func() (struct{}, error) { return struct{}{}, call.send(m) })
		return err
	}
	buf := make([]byte, wire.MaxData)
	for ctx.Err() == nil {
		n, err := r.Read(buf)
		if err != nil && err != io.EOF {
			return false, err
		}
		if n > 0 && send(wire.Message{Kind: wire.KindData, Payload: buf[:n]}) != nil {
			break
		}
		if err != nil && ctx.Err() == nil {
			_ = send(wire.Message{Kind: wire.KindEnd}) // the answer may overtake its result
			return true, nil
		}
	}
	return false, nil
}
