package agent

import (
	"context"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/files"
	"github.com/roostvm/roost/internal/wire"
)

const (
	maxWatchers = 64
	// maxUnsentEvents is how far a watch's reader may fall behind.
	maxUnsentEvents = 8192
)

func (s *Server) editPart() part {
	return part{handlers: map[wire.Op]handler{
		wire.OpRename:     withArgs(s.rename),
		wire.OpCopy:       withArgs(s.copy),
		wire.OpChmod:      withArgs(s.chmod),
		wire.OpChown:      withArgs(s.chown),
		wire.OpWatchFiles: withArgs(s.watchFiles),
	}}
}

func (s *Server) rename(c *call, t wire.Transfer) error {
	dest, err := s.resolve(t.WorkingDir, t.Dest)
	if err != nil {
		return err
	}
	return s.onPath(t.Path, func(source string) error {
		if err := files.CheckSlash(source, t.Dest); err != nil {
			return err
		}
		return c.reply(wire.Affected{Source: source, Path: dest}, files.Rename(c.whileWanted(), source, dest))
	})
}

func (s *Server) copy(c *call, t wire.Transfer) error {
	dest, err := s.resolve(t.WorkingDir, t.Dest)
	if err != nil {
		return err
	}
	return s.edit(c, t.Path, func(ctx context.Context, source string, report files.Report) error {
		if err := files.CheckSlash(source, t.Dest); err != nil {
			return err
		}
		return files.Copy(ctx, source, dest, t, report)
	})
}

func (s *Server) chmod(c *call, change wire.Chmod) error {
	return s.edit(c, change.Path, func(ctx context.Context, path string, report files.Report) error {
		return files.Chmod(ctx, path, change, report)
	})
}

func (s *Server) chown(c *call, change wire.Chown) error {
	return s.edit(c, change.Path, func(ctx context.Context, path string, report files.Report) error {
		return files.Chown(ctx, path, change, report)
	})
}

// edit answers with the list of what op reports.
func (s *Server) edit(c *call, p wire.Path, op func(context.Context, string, files.Report) error) error {
	const itemCost = 100 // keeps the number of items under wire.MaxItems
	var rest wire.Affected
	size := 0
	err := s.onPath(p, func(path string) error {
		return op(c.whileWanted(), path, func(a wire.Affected) error {
			if size += len(a.Path) + len(a.Source) + itemCost; size <= maxReportBytes {
				return c.queueJSON(wire.KindItem, a)
			}
			rest.Unlisted++
			rest.Bytes += a.Bytes
			return nil
		})
	})
	if err == nil && rest.Unlisted > 0 {
		err = c.queueJSON(wire.KindItem, rest)
	}
	return c.end(err)
}

func (s *Server) watchFiles(c *call, w wire.WatchFiles) (err error) {
	if len(w.Paths) == 0 || len(w.Paths) > wire.MaxWatchedPaths {
		return errno.New(unix.EINVAL, "name from 1 to %d paths to watch, not %d", wire.MaxWatchedPaths, len(w.Paths))
	}
	for i, path := range w.Paths {
		if w.Paths[i], err = s.resolve(w.WorkingDir, path); err != nil {
			return err
		}
	}
	return s.actor(w.AsRoot).Do(func() error {
		watcher, err := s.watches.Watch(w.Paths, w.Recursive)
		if err != nil {
			return err
		}
		defer watcher.Close()
		if err := c.reply(w.Paths, nil); err != nil {
			return err
		}
		return c.sendEvents(watcher)
	})
}

// sendEvents never lets a slow host hold up the watcher: it drops events, and
// says so once it has caught up.
func (c *call) sendEvents(watcher *files.Watcher) error {
	events, sent := make(chan wire.FileEvent, maxUnsentEvents), make(chan struct{})
	var dropped atomic.Bool
	go func() {
		defer close(sent)
		// A failure to send means that the host has hung up, which ends the watcher.
		for event := range events {
			_ = c.queueJSON(wire.KindItem, event)
			if len(events) > 0 {
				continue
			}
			if dropped.Swap(false) {
				_ = c.queueJSON(wire.KindItem, files.Overflow)
			}
			_ = c.flush()
		}
	}()
	err := watcher.Run(c.whileWanted(), func(event wire.FileEvent) {
		select {
		case events <- event:
		default:
			dropped.Store(true)
		}
	})
	close(events)
	<-sent
	return err
}
