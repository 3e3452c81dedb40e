package traffic

import (
	"context"
	"io/fs"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/roostvm/roost/internal/frontend/e2b/envd/filesystempb"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

func (rt *Router) fileRoutes() []route {
	_, h := pb.NewFilesystemHandler(filesystem{}, rt.rpcOptions()...)
	return []route{
		{pattern: "GET " + filesPath, operation: "file.read", serve: serveDownload, signed: true},
		{pattern: "POST " + filesPath, operation: "file.write", serve: serveUpload, signed: true, upload: true},
		rpc(h, pb.FilesystemStatProcedure, "file.stat"),
		rpc(h, pb.FilesystemMakeDirProcedure, "file.mkdir"),
		rpc(h, pb.FilesystemMoveProcedure, "file.rename"),
		inTurn(rpc(h, pb.FilesystemListDirProcedure, "file.list"), asList),
		rpc(h, pb.FilesystemRemoveProcedure, "file.delete"),
		rpc(h, pb.FilesystemWatchDirProcedure, "file.watch"),
		rpc(h, pb.FilesystemCreateWatcherProcedure, "file.watch"),
		inTurn(rpc(h, pb.FilesystemGetWatcherEventsProcedure, ""), asList),
		rpc(h, pb.FilesystemRemoveWatcherProcedure, ""),
	}
}

// filesystem is the service filesystem.Filesystem. It keeps nothing: all state is the guest's.
type filesystem struct{}

// filesAt tells the audit log of a path, and returns the file calls of the request's user.
func (v *visit) filesAt(path string) guest.UserFiles {
	v.About(path)
	return v.guest().FilesOf(v.user)
}

// Stat implements pb.FilesystemHandler.
func (filesystem) Stat(ctx context.Context, req *pb.StatRequest) (*pb.StatResponse, error) {
	details, err := visitOf(ctx).filesAt(req.GetPath()).Stat(ctx, req.GetPath())
	if err != nil {
		return nil, err
	}
	return &pb.StatResponse{Entry: entryOf(details)}, nil
}

// MakeDir implements pb.FilesystemHandler.
func (filesystem) MakeDir(ctx context.Context, req *pb.MakeDirRequest) (*pb.MakeDirResponse, error) {
	details, err := visitOf(ctx).filesAt(req.GetPath()).MakeDir(ctx, req.GetPath())
	if err != nil {
		return nil, err
	}
	return &pb.MakeDirResponse{Entry: entryOf(details)}, nil
}

// Move implements pb.FilesystemHandler.
func (filesystem) Move(ctx context.Context, req *pb.MoveRequest) (*pb.MoveResponse, error) {
	v := visitOf(ctx)
	v.Note("dest", req.GetDestination())
	details, err := v.filesAt(req.GetSource()).Move(ctx, req.GetSource(), req.GetDestination())
	if err != nil {
		return nil, err
	}
	return &pb.MoveResponse{Entry: entryOf(details)}, nil
}

// ListDir implements pb.FilesystemHandler.
func (filesystem) ListDir(ctx context.Context, req *pb.ListDirRequest) (*pb.ListDirResponse, error) {
	const maxDepth = 4096 // no path is deeper
	list, err := visitOf(ctx).filesAt(req.GetPath()).List(ctx, req.GetPath(), int(min(req.GetDepth(), maxDepth)))
	if err != nil {
		return nil, err
	}
	res := &pb.ListDirResponse{Entries: make([]*pb.Entry, len(list))}
	for i, details := range list {
		res.Entries[i] = entryOf(details)
	}
	return res, nil
}

// Remove implements pb.FilesystemHandler.
func (filesystem) Remove(ctx context.Context, req *pb.RemoveRequest) (*pb.RemoveResponse, error) {
	if err := visitOf(ctx).filesAt(req.GetPath()).Remove(ctx, req.GetPath()); err != nil {
		return nil, err
	}
	return &pb.RemoveResponse{}, nil
}

func entryOf(d wire.Details) *pb.Entry {
	mode := fs.FileMode(d.Mode).Perm()
	e := &pb.Entry{
		Name: d.Name, Type: pb.FileType_FILE_TYPE_FILE, Path: d.Path, Size: d.Size, Mode: uint32(mode),
		Owner: d.Owner, Group: d.Group, ModifiedTime: timestamppb.New(d.ModTime), Metadata: d.Metadata,
	}
	switch d.Type {
	case wire.TypeDirectory:
		e.Type, mode = pb.FileType_FILE_TYPE_DIRECTORY, mode|fs.ModeDir
	case wire.TypeSymlink:
		e.Type, mode = pb.FileType_FILE_TYPE_SYMLINK, mode|fs.ModeSymlink
	}
	e.Permissions = mode.String()
	if d.Target != "" {
		e.SymlinkTarget = &d.Target
	}
	if !e.GetModifiedTime().IsValid() { // one such file would fail a whole listing
		e.ModifiedTime = timestamppb.New(time.Time{})
	}
	return e
}
