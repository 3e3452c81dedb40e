package agent

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/files"
	"github.com/roostvm/roost/internal/agent/metadata"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxPolledWatchers leaves room for the watches that have a reader.
	maxPolledWatchers = maxWatchers / 2
	abandonedWatcher  = 10 * time.Minute
)

// userFiles serves the file calls that name a user.
type userFiles struct {
	*Server
	metadata *metadata.Store
	polled   *files.Polled
	// confined says that the user cannot become root, and so must not borrow root's rights
	// by putting a link in a call's way.
	confined atomic.Bool
}

// userFilesPart comes before every part that starts a command.
func (s *Server) userFilesPart() part {
	u := &userFiles{
		Server: s, polled: files.NewPolled(maxPolledWatchers, abandonedWatcher),
		metadata: metadata.NewStore(metadata.Config{Root: s.config.Root, Sandboxed: s.config.Sandboxed}),
	}
	return part{
		handlers: map[wire.Op]handler{
			wire.OpUserStat:      withArgs(u.stat),
			wire.OpUserMakeDir:   withArgs(u.makeDir),
			wire.OpUserList:      withArgs(u.list),
			wire.OpUserMove:      withArgs(u.move),
			wire.OpUserRemove:    withArgs(u.remove),
			wire.OpUserRead:      withArgs(u.read),
			wire.OpUserWrite:     withArgs(u.write),
			wire.OpUserWatch:     withArgs(u.watch),
			wire.OpAddWatcher:    withArgs(u.addWatcher),
			wire.OpTakeChanges:   withArgs(u.takeChanges),
			wire.OpRemoveWatcher: withArgs(func(c *call, id string) error { return c.done(u.polled.Remove(id)) }),
		},
		prepared: func(p wire.Prepare, how arrival) {
			u.confined.Store(p.Confinement.NoNewPrivileges)
			if how == booted {
				u.metadata.Boot(writablePaths(p.Volumes))
			}
		},
		stopping: u.metadata.Close,
	}
}

func writablePaths(volumes []wire.Volume) (paths []string) {
	for _, v := range volumes {
		if !v.ReadOnly {
			paths = append(paths, v.Path)
		}
	}
	return paths
}

// on runs op on the absolute path, on behalf of the user that p names.
func (u *userFiles) on(p wire.UserPath, op func(a files.Agency, path string) error) error {
	user, err := u.userNamed(p.User)
	if err != nil {
		return err
	}
	a := files.Agency{Owner: user, Accounts: u.accounts.Database, Metadata: u.metadata}
	if u.confined.Load() {
		a.Actor = user
	}
	path := u.sessions.Dir(user)
	if p.Path != "" {
		if path, err = fromHome(a, p.Path); err != nil {
			return err
		}
	}
	return errno.At(path, op(a, path))
}

func (u *userFiles) userNamed(name string) (account.User, error) {
	if name == "" {
		user := u.sessions.User()
		if user.Check() != nil {
			return user, &wire.Error{Code: wire.CodeUnknownUser, Message: "the image's user is not in the machine's /etc/passwd; add it, or name another"}
		}
		return user, nil
	}
	user, err := u.accounts.Lookup(name)
	if err != nil {
		return user, &wire.Error{Code: wire.CodeUnknownUser, Message: fmt.Sprintf("the machine has no user %.80q; add it, or name another", name)}
	}
	return user, nil
}

func fromHome(a files.Agency, path string) (string, error) {
	return files.Resolve(wire.Path{Path: path}, a.Owner.Home, a.Owner.Home)
}

func (u *userFiles) stat(c *call, p wire.UserPath) error {
	return u.on(p, func(a files.Agency, path string) error { return c.reply(a.Stat(path)) })
}

func (u *userFiles) makeDir(c *call, p wire.UserPath) error {
	return u.on(p, func(a files.Agency, path string) error {
		if err := a.MakeDir(path); err != nil {
			return err
		}
		return c.reply(a.Stat(path))
	})
}

func (u *userFiles) list(c *call, l wire.UserList) error {
	c.watchForHangUp()
	return c.end(u.on(l.UserPath, func(a files.Agency, path string) error {
		return a.List(path, l.Depth, func(d wire.Details) error { return c.queueJSON(wire.KindItem, d) })
	}))
}

func (u *userFiles) move(c *call, m wire.UserMove) error {
	if m.Path == "" || m.Dest == "" {
		return errno.New(unix.EINVAL, "give both the path to move and its new name")
	}
	return u.on(m.UserPath, func(a files.Agency, source string) error {
		dest, err := fromHome(a, m.Dest)
		if err == nil {
			err = a.Actor.Do(func() error { return files.CheckSlash(source, m.Dest) })
		}
		if err == nil {
			err = a.Move(c.whileWanted(), source, dest)
		}
		if err != nil {
			return err
		}
		return c.reply(a.Stat(dest))
	})
}

func (u *userFiles) remove(c *call, p wire.UserPath) error {
	if p.Path == "" {
		return errno.New(unix.EINVAL, "name the file or directory to remove")
	}
	return c.done(u.on(p, func(a files.Agency, path string) error { return a.Remove(c.whileWanted(), path) }))
}

func (u *userFiles) read(c *call, r wire.UserRead) error {
	return u.on(r.UserPath, func(a files.Agency, path string) error {
		err := a.Actor.Do(func() error { return c.sendFile(path, r.FileStart) })
		if errors.Is(err, unix.ENOTDIR) { // nothing is below a file
			return unix.ENOENT
		}
		return err
	})
}

func (u *userFiles) write(c *call, w wire.UserWrite) error {
	if w.Path == "" || strings.HasSuffix(w.Path, "/") {
		return errno.New(unix.EISDIR, "%.200q names a directory; give the whole path of the file to write", w.Path)
	}
	defer u.uploads.add(c)()
	return u.on(w.UserPath, func(a files.Agency, path string) error { return c.reply(a.Write(path, w.Metadata, c.upload())) })
}

func (u *userFiles) queue(w wire.UserWatch) (q *files.Queue, _ error) {
	err := u.on(w.UserPath, func(a files.Agency, dir string) (err error) {
		q, err = a.Queue(u.watches, dir, w)
		return err
	})
	return q, err
}

func (u *userFiles) watch(c *call, w wire.UserWatch) error {
	q, err := u.polled.WithRoom(func() (*files.Queue, error) { return u.queue(w) })
	if err != nil {
		return err
	}
	defer q.Close()
	wanted := c.whileWanted()
	for err = c.done(nil); err == nil; {
		select {
		case <-wanted.Done():
			return nil
		case <-q.Ready:
			changes, missed := q.Take()
			if err = errors.Join(c.queueChanges(changes), c.flush()); err == nil {
				err = missed
			}
		}
	}
	return err
}

func (u *userFiles) addWatcher(c *call, w wire.UserWatch) error {
	return c.reply(u.polled.Add(func() (*files.Queue, error) { return u.queue(w) }))
}

func (u *userFiles) takeChanges(c *call, id string) error {
	c.watchForHangUp()
	changes, err := u.polled.Take(id)
	if err != nil {
		return err
	}
	return c.end(c.queueChanges(changes))
}

func (c *call) queueChanges(changes []wire.DirChange) error {
	for _, change := range changes {
		if err := c.queueJSON(wire.KindItem, change); err != nil {
			return err
		}
	}
	return nil
}
