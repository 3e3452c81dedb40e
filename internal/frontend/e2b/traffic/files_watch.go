package traffic

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	pb "github.com/roostvm/roost/internal/frontend/e2b/envd/filesystempb"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

var eventTypes = map[string]pb.EventType{
	wire.FileCreated: pb.EventType_EVENT_TYPE_CREATE,
	wire.FileWritten: pb.EventType_EVENT_TYPE_WRITE,
	wire.FileRemoved: pb.EventType_EVENT_TYPE_REMOVE,
	wire.FileRenamed: pb.EventType_EVENT_TYPE_RENAME,
	wire.FileChmod:   pb.EventType_EVENT_TYPE_CHMOD,
}

func eventOfChange(change wire.DirChange) *pb.Event {
	event := &pb.Event{Name: change.Name, Type: eventTypes[change.Kind]}
	if change.Details != nil {
		event.Entry = entryOf(*change.Details)
	}
	return event
}

// watchRequest is either kind of request for a watch. Its allowNetworkMounts asks for nothing
// more: no directory is refused for its filesystem.
type watchRequest interface {
	GetPath() string
	GetRecursive() bool
	GetIncludeEntry() bool
}

func watchOf(req watchRequest) wire.UserWatch {
	return wire.UserWatch{UserPath: wire.UserPath{Path: req.GetPath()}, Recursive: req.GetRecursive(), Details: req.GetIncludeEntry()}
}

// WatchDir implements pb.FilesystemHandler.
func (filesystem) WatchDir(ctx context.Context, req *pb.WatchDirRequest, stream *connect.ServerStream[pb.WatchDirResponse]) error {
	v := visitOf(ctx)
	watch, err := v.filesAt(req.GetPath()).Watch(ctx, watchOf(req))
	if err != nil {
		return err
	}
	defer watch.Close()
	if err := v.stream(); err != nil {
		return err
	}
	return unlessLeft(ctx, sendChanges(ctx, watch, v.keepalive, stream.Send))
}

func sendChanges(ctx context.Context, watch *guest.DirWatch, keepalive time.Duration, send func(*pb.WatchDirResponse) error) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	changes := make(chan wire.DirChange)
	reader.Go(func() {
		for {
			change, err := watch.Next(ctx)
			if err != nil {
				end(err)
				return
			}
			select {
			case changes <- change:
			case <-ctx.Done():
			}
		}
	})
	next := &pb.WatchDirResponse{Kind: &pb.WatchDirResponse_Start_{Start: &pb.WatchDirResponse_Start{}}}
	for {
		if err := send(next); err != nil {
			return err
		}
		select {
		case change := <-changes:
			next = &pb.WatchDirResponse{Kind: &pb.WatchDirResponse_Filesystem{Filesystem: eventOfChange(change)}}
		case <-time.After(keepalive):
			next = &pb.WatchDirResponse{Kind: &pb.WatchDirResponse_Keepalive{Keepalive: &pb.WatchDirResponse_KeepAlive{}}}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// CreateWatcher implements pb.FilesystemHandler.
func (filesystem) CreateWatcher(ctx context.Context, req *pb.CreateWatcherRequest) (*pb.CreateWatcherResponse, error) {
	id, err := visitOf(ctx).filesAt(req.GetPath()).AddWatcher(ctx, watchOf(req))
	if err != nil {
		return nil, err
	}
	return &pb.CreateWatcherResponse{WatcherId: id}, nil
}

// GetWatcherEvents implements pb.FilesystemHandler.
func (filesystem) GetWatcherEvents(ctx context.Context, req *pb.GetWatcherEventsRequest) (*pb.GetWatcherEventsResponse, error) {
	changes, err := visitOf(ctx).guest().TakeChanges(ctx, req.GetWatcherId())
	if err != nil {
		return nil, err
	}
	res := &pb.GetWatcherEventsResponse{Events: make([]*pb.Event, len(changes))}
	for i, change := range changes {
		res.Events[i] = eventOfChange(change)
	}
	return res, nil
}

// RemoveWatcher implements pb.FilesystemHandler.
func (filesystem) RemoveWatcher(ctx context.Context, req *pb.RemoveWatcherRequest) (*pb.RemoveWatcherResponse, error) {
	if err := visitOf(ctx).guest().RemoveWatcher(ctx, req.GetWatcherId()); err != nil {
		return nil, err
	}
	return &pb.RemoveWatcherResponse{}, nil
}
