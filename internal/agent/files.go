package agent

import (
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/files"
	"github.com/roostvm/roost/internal/tartree"
	"github.com/roostvm/roost/internal/wire"
)

// maxReportBytes is well under what the host takes, so that a long report never
// fails the work that it is about.
const maxReportBytes = 8 << 20

// onPath runs op on the absolute path, as the user that p asks for.
func (s *Server) onPath(p wire.Path, op func(path string) error) error {
	path, err := s.resolve(p.WorkingDir, p.Path)
	if err != nil {
		return err
	}
	return errno.At(path, s.actor(p.AsRoot).Do(func() error { return op(path) }))
}

func (s *Server) resolve(workingDir, path string) (string, error) {
	user := s.sessions.User()
	return files.Resolve(wire.Path{Path: path, WorkingDir: workingDir}, s.sessions.Dir(user), user.Home)
}

func (s *Server) actor(asRoot bool) account.User {
	if asRoot {
		return account.User{}
	}
	return s.sessions.User()
}

func (c *call) stat(path string) error { return c.reply(files.Stat(path)) }

func (c *call) readFile(path string, args json.RawMessage) error {
	var start wire.FileStart
	if len(args) > 0 && json.Unmarshal(args, &start) != nil {
		return unix.EINVAL
	}
	return c.sendFile(path, start)
}

func (c *call) sendFile(path string, start wire.FileStart) error {
	if start.Offset < 0 {
		return unix.EINVAL
	}
	return files.Read(path, start.Offset, func(entry wire.Entry, r io.Reader) error {
		start.Offset = min(start.Offset, entry.Size)
		return c.download(wire.FilePart{Entry: entry, FileStart: start}, func(w io.Writer) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
}

func (c *call) writeFile(path string, w wire.Write) error {
	return c.reply(files.Write(path, w, c.upload()))
}

func (c *call) list(path string, l wire.List) error {
	c.watchForHangUp()
	return c.end(files.List(path, l, func(entry wire.Entry) error { return c.queueJSON(wire.KindItem, entry) }))
}

func (c *call) delete(path string, d wire.Delete) error {
	c.watchForHangUp()
	count, size := 0, 0
	return c.end(files.Delete(path, d, func(removed string) error {
		if count, size = count+1, size+len(removed); count > wire.MaxItems || size > maxReportBytes {
			return nil
		}
		return c.queueJSON(wire.KindItem, removed)
	}))
}

func (c *call) readTar(path string) error {
	entry, err := files.Stat(path)
	if err != nil {
		return err
	}
	if entry.Type != wire.TypeDirectory {
		return unix.ENOTDIR
	}
	return treeError(c.download(entry, func(w io.Writer) error { return tartree.Pack(w, path) }))
}

func (c *call) writeTar(path string) error {
	archive := c.upload()
	if err := tartree.Unpack(archive, path); err != nil {
		return treeError(err)
	}
	// Padding may follow the archive's end marker.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return err
	}
	return c.stat(path)
}

// treeError keeps the name of the file in the tree that a failure is about.
func treeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tartree.ErrInvalid):
		return errno.New(unix.EINVAL, "%v", err)
	default:
		return errno.Wire(err)
	}
}
