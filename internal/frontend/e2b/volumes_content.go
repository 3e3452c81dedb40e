package e2b

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

const (
	maxVolumePath = 4095
	// maxOwner leaves out the id by which chown means no change.
	maxOwner = math.MaxUint32 - 1
	maxMode  = 0o7777
)

// content is a request about one path in a volume.
type content struct {
	request
	volumeID string
	path     string
	params   *jsonapi.Params
}

func (a *api) contentRoutes() []route {
	on := func(method, kind, operation string, serve func(http.ResponseWriter, content) error) route {
		return route{
			pattern: method + " /volumecontent/{volume}/" + kind, action: auth.Volumes, operation: operation,
			handle: a.onContent(serve), admit: a.byVolumeToken, namedCodes: true, inside: true,
		}
	}
	return []route{
		on(http.MethodGet, "dir", "file.list", a.listContent),
		on(http.MethodPost, "dir", "file.write", a.makeContentDir),
		on(http.MethodGet, "file", "file.read", a.readContent),
		on(http.MethodPut, "file", "file.write", a.writeContent),
		on(http.MethodGet, "path", "file.stat", a.statContent),
		on(http.MethodPatch, "path", "file.chmod", a.updateContent),
		on(http.MethodDelete, "path", "file.delete", a.removeContent),
	}
}

func (a *api) byVolumeToken(r *http.Request) (auth.Principal, error) {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return a.Sandboxes.Verify(volumeToken, r.PathValue("volume"), strings.TrimSpace(token))
}

func (a *api) onContent(serve func(http.ResponseWriter, content) error) handler {
	return func(w http.ResponseWriter, r request) error {
		v, err := a.findVolume(r)
		if err != nil {
			return err
		}
		c := content{request: r, volumeID: v.ID, params: jsonapi.ParseParams(r.URL.RawQuery)}
		c.path = c.params.Get("path")
		r.note("volume", v.Name)
		r.about(c.path)
		// Through a machine, too, it takes both actions to reach a volume's files.
		if err := cmp.Or(r.principal.Authorize(auth.Exec, auth.Target{}), c.params.Err, checkVolumePath(c.path)); err != nil {
			return err
		}
		return contentFailure(a.Guard.Discreet(r.Context(), r.principal, serve(w, c), v.Name))
	}
}

func checkVolumePath(path string) error {
	switch {
	case path == "":
		return fault.New(fault.Invalid, `path is missing; the top of the volume is "/"`)
	case len(path) > maxVolumePath || !utf8.ValidString(path) || strings.ContainsRune(path, 0):
		return fault.New(fault.Invalid, "path must be UTF-8 of at most %d bytes, without a NUL", maxVolumePath)
	}
	return nil
}

var contentFaults = map[string]fault.Kind{
	"ENOENT": fault.NotFound, "EEXIST": fault.Conflict, "EISDIR": fault.Conflict, "ENOTEMPTY": fault.Conflict, "EBUSY": fault.Conflict, "EROFS": fault.Conflict,
	"EINVAL": fault.Invalid, "EXDEV": fault.Invalid, "ELOOP": fault.Invalid, "ENAMETOOLONG": fault.Invalid, "ENOTDIR": fault.Invalid, "E2BIG": fault.Invalid,
	"ENOSPC": fault.NoSpace, "EDQUOT": fault.NoSpace, "EFBIG": fault.TooLarge, "EPERM": fault.Forbidden, "EACCES": fault.Forbidden,
}

// contentFailure makes a fault of what the agent has reported.
func contentFailure(err error) error {
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return fault.New(cmp.Or(contentFaults[e.Code], fault.Internal), "%s", e.Message)
	}
	return err
}

type contentStat struct {
	Name   string    `json:"name"`
	Type   string    `json:"type"`
	Path   string    `json:"path"`
	Size   int64     `json:"size"`
	Mode   uint32    `json:"mode"`
	UID    uint32    `json:"uid"`
	GID    uint32    `json:"gid"`
	Atime  time.Time `json:"atime"`
	Mtime  time.Time `json:"mtime"`
	Ctime  time.Time `json:"ctime"`
	Target string    `json:"target,omitempty"`
}

func contentStatOf(e wire.VolumeEntry) contentStat {
	if e.Type != wire.TypeFile && e.Type != wire.TypeDirectory && e.Type != wire.TypeSymlink {
		e.Type = "unknown"
	}
	return contentStat{
		Name: e.Name, Type: e.Type, Path: e.Path, Size: e.Size, Mode: e.Mode, UID: e.UID, GID: e.GID,
		Atime: e.AccessTime, Mtime: e.ModTime, Ctime: e.ChangeTime, Target: e.Target,
	}
}

// change reads the query of a request that makes something.
func (c content) change() (wire.VolumeChange, error) {
	number := func(name string, limit int64) *uint32 {
		if c.params.Get(name) == "" {
			return nil
		}
		return new(uint32(c.params.Count(name, limit)))
	}
	change := wire.VolumeChange{
		VolumePath:       wire.VolumePath{Path: c.path},
		VolumeAttributes: wire.VolumeAttributes{UID: number("uid", maxOwner), GID: number("gid", maxOwner), Mode: number("mode", maxMode)},
		Force:            c.params.Choice("force", "false", "true") == "true",
	}
	return change, c.params.Err
}

// answerChange answers once the change is durable.
func (a *api) answerChange(w http.ResponseWriter, c content, status int, f func(context.Context, guest.Volume) (wire.VolumeEntry, error)) error {
	var entry wire.VolumeEntry
	err := a.Machines.WriteVolume(c.Context(), c.volumeID, func(ctx context.Context, v guest.Volume) (err error) {
		entry, err = f(ctx, v)
		return err
	})
	if err == nil {
		jsonapi.Write(w, status, contentStatOf(entry))
	}
	return err
}

func (a *api) statContent(w http.ResponseWriter, c content) error {
	return a.Machines.ReadVolume(c.Context(), c.volumeID, func(ctx context.Context, v guest.Volume) error {
		entry, err := v.Stat(ctx, c.path)
		if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == "ENOTDIR" {
			e.Code = "ENOENT" // nothing exists under a file
		} else if err == nil {
			jsonapi.Write(w, http.StatusOK, contentStatOf(entry))
		}
		return err
	})
}

func (a *api) listContent(w http.ResponseWriter, c content) error {
	depth := min(c.params.Count("depth", math.MaxUint32), maxVolumePath)
	if c.params.Err != nil {
		return c.params.Err
	}
	var entries []wire.VolumeEntry
	err := a.Machines.ReadVolume(c.Context(), c.volumeID, func(ctx context.Context, v guest.Volume) (err error) {
		entries, err = v.List(ctx, c.path, int(depth))
		return err
	})
	if err == nil {
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(entries, contentStatOf))
	}
	return err
}

func (a *api) makeContentDir(w http.ResponseWriter, c content) error {
	c.note("directory", "true")
	change, err := c.change()
	if err == nil {
		err = a.Machines.NeedVolumeRoom(c.Context(), c.principal.Org)
	}
	if err != nil {
		return err
	}
	return a.answerChange(w, c, http.StatusCreated, func(ctx context.Context, v guest.Volume) (wire.VolumeEntry, error) {
		return v.MakeDir(ctx, change)
	})
}

func (a *api) updateContent(w http.ResponseWriter, c content) error {
	var body struct {
		UID  *uint32 `json:"uid"`
		GID  *uint32 `json:"gid"`
		Mode *uint32 `json:"mode"`
	}
	if err := jsonapi.Read(c.Request, &body); err != nil {
		return err
	}
	above := func(n *uint32, limit uint32) bool { return n != nil && *n > limit }
	if above(body.UID, maxOwner) || above(body.GID, maxOwner) || above(body.Mode, maxMode) {
		return fault.New(fault.Invalid, "uid and gid must be at most %d, and mode at most %O", uint32(maxOwner), maxMode)
	}
	return a.answerChange(w, c, http.StatusOK, func(ctx context.Context, v guest.Volume) (wire.VolumeEntry, error) {
		return v.Update(ctx, wire.VolumeChange{VolumePath: wire.VolumePath{Path: c.path}, VolumeAttributes: wire.VolumeAttributes(body)})
	})
}

func (a *api) removeContent(w http.ResponseWriter, c content) error {
	return noContent(w, a.Machines.WriteVolume(c.Context(), c.volumeID, func(ctx context.Context, v guest.Volume) error {
		return v.Remove(ctx, c.path)
	}))
}

func (a *api) writeContent(w http.ResponseWriter, c content) error {
	change, err := c.change()
	if err != nil {
		return err
	}
	if encoding := c.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return fault.New(fault.Invalid, "a volume takes a file as it is; leave out Content-Encoding")
	}
	return a.answerChange(w, c, http.StatusCreated, func(ctx context.Context, v guest.Volume) (wire.VolumeEntry, error) {
		body := pace(ctx, http.NewResponseController(w).SetReadDeadline, c.Body.Read)
		defer body.stop()
		entry, err := v.Write(ctx, change, a.Machines.WhileVolumeRoom(ctx, c.principal.Org, body))
		if ctx.Err() != nil {
			closeGently(w)
		}
		if body.err != nil { // which has ended ctx too
			err = fault.New(fault.Invalid, "the upload was cut short or stood still for %v, so the file is as it was", stallLimit)
		}
		return entry, err
	})
}

func (a *api) readContent(w http.ResponseWriter, c content) error {
	return a.Machines.ReadVolume(c.Context(), c.volumeID, func(ctx context.Context, v guest.Volume) error {
		file, size, err := v.Read(ctx, c.path)
		if err != nil {
			return err
		}
		defer file.Close()
		// The origin is the console's, and a guest wrote this.
		h := w.Header()
		h.Set("Content-Type", "application/octet-stream")
		h.Set("Content-Disposition", "attachment")
		h.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		h.Set("Content-Length", strconv.FormatInt(size, 10))
		w.WriteHeader(http.StatusOK)
		if c.Method == http.MethodHead {
			return nil
		}
		answer := pace(ctx, http.NewResponseController(w).SetWriteDeadline, w.Write)
		defer answer.stop()
		if _, err := io.Copy(answer, file); err != nil {
			panic(http.ErrAbortHandler)
		}
		return nil
	})
}
