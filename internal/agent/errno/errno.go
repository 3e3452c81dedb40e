// Package errno turns the guest's failures into errors for the host.
package errno

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// New returns an error with an errno's name as its code.
func New(code unix.Errno, format string, args ...any) *wire.Error {
	return &wire.Error{Code: unix.ErrnoName(code), Message: clip(fmt.Sprintf(format, args...))}
}

// At reports err as a failure at path, in place of whichever file it names: that
// may be a temporary one.
func At(path string, err error) error {
	var known *wire.Error
	if err == nil || errors.As(err, &known) {
		return err
	}
	var (
		pathErr *fs.PathError
		linkErr *os.LinkError
	)
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	} else if errors.As(err, &linkErr) {
		err = linkErr.Err
	}
	e := Wire(fmt.Errorf("%s: %w", clip(path), err))
	e.Path = clip(path)
	return e
}

// Wire converts any error. One without an errno becomes EIO.
func Wire(err error) *wire.Error {
	var known *wire.Error
	if errors.As(err, &known) {
		return known
	}
	code := unix.EIO
	errors.As(err, &code)
	return New(code, "%v", err)
}

// clip keeps a message that quotes its input within the size of a reply.
func clip(s string) string {
	const limit = 4096
	if len(s) <= limit {
		return s
	}
	return s[:limit/2] + "..." + s[len(s)-limit/4:]
}
