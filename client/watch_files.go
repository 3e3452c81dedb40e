package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// ErrMissed is what [FileWatch.Next] matches when some changes go unreported,
// because they came too fast or the tree grew too large. The watch goes on.
var ErrMissed = errors.New("missed some changes")

// FileEvent is a change to a file.
type FileEvent struct {
	// Op is "create", "write", "remove", "rename" or "chmod". A rename is "rename"
	// of the old name and "create" of the new.
	Op    string    `json:"event"`
	Path  string    `json:"path"` // absolute
	Size  int64     `json:"size"`
	IsDir bool      `json:"isDir"`
	Time  time.Time `json:"timestamp"`
}

// WatchOptions adjusts [Files.Watch].
type WatchOptions struct {
	// Recursive takes in the directories below, present and future.
	Recursive bool
}

// FileWatch follows changes to files, and keeps their machine from idling. It
// must be closed.
type FileWatch struct {
	conn    *websocket.Conn
	inquest *inquest
}

// Watch returns once the paths, which must exist, are watched. ctx covers only that.
func (f Files) Watch(ctx context.Context, paths []string, options WatchOptions) (*FileWatch, error) {
	for _, path := range paths {
		if err := checkName(path); err != nil {
			return nil, err
		}
	}
	inquest := f.machine.client.inquest(context.WithoutCancel(ctx))
	conn, err := f.machine.client.dialSocket(ctx, f.machine.path("/fs/watch"), nil)
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxMessage)
	w := &FileWatch{conn, inquest}
	err = wsjson.Write(ctx, conn, struct {
		Type      string   `json:"type"`
		Paths     []string `json:"paths"`
		Recursive bool     `json:"recursive"`
		AsRoot    bool     `json:"asRoot"`
	}{"subscribe", paths, options.Recursive, f.asRoot})
	if err == nil {
		_, err = w.await(ctx, "subscribed")
	}
	if err != nil {
		_ = w.Close() // the first failure says more
		return nil, err
	}
	return w, nil
}

// Next waits for a change. Any error but [ErrMissed] ends the watch, and so does
// the end of ctx.
func (w *FileWatch) Next(ctx context.Context) (FileEvent, error) { return w.await(ctx, "event") }

func (w *FileWatch) await(ctx context.Context, kind string) (FileEvent, error) {
	for {
		var m struct {
			FileEvent
			Type, Message, Error, Code string
			Status                     int
			Missed                     bool
		}
		switch err := wsjson.Read(ctx, w.conn, &m); {
		case err != nil && ctx.Err() != nil:
			return FileEvent{}, ctx.Err()
		case err != nil:
			return FileEvent{}, fmt.Errorf("watch files: %w", w.inquest.explain(err))
		case m.Type == kind:
			return m.FileEvent, nil
		case m.Missed:
			return FileEvent{}, fmt.Errorf("%w: %s", ErrMissed, m.Message)
		case m.Type == "error":
			return FileEvent{}, &Error{StatusCode: m.Status, Code: cmp.Or(m.Code, m.Error), Message: m.Message}
		}
	}
}

// Close ends the watch.
func (w *FileWatch) Close() error { return w.conn.CloseNow() }
