package sprites

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

func (a *api) editRoutes() []route {
	return []route{
		{http.MethodPost, one + "/fs/rename", auth.Exec, editFiles(a, editBody.transfer, rename)},
		{http.MethodPost, one + "/fs/copy", auth.Exec, editFiles(a, editBody.transfer, copyFiles)},
		{http.MethodPost, one + "/fs/chmod", auth.Exec, editFiles(a, editBody.chmod, chmod)},
		{http.MethodPost, one + "/fs/chown", auth.Exec, editFiles(a, editBody.chown, chown)},
	}
}

// editBody holds the fields of all the routes that change files where they are.
type editBody struct {
	WorkingDir    string `json:"workingDir"`
	AsRoot        bool   `json:"asRoot"`
	Recursive     bool   `json:"recursive"`
	Source        string `json:"source"`
	Dest          string `json:"dest"`
	PreserveAttrs bool   `json:"preserveAttrs"`
	Path          string `json:"path"`
	// Each of these is a string or a number.
	Mode json.RawMessage `json:"mode"`
	UID  json.RawMessage `json:"uid"`
	GID  json.RawMessage `json:"gid"`
}

func (b editBody) at(path string) wire.Path {
	return wire.Path{Path: path, WorkingDir: b.WorkingDir, AsRoot: b.AsRoot}
}

func requireField(name, value string) error {
	if value == "" {
		return fault.New(fault.Invalid, "the field %s is required", name)
	}
	return nil
}

// textOrNumber reads a field that may be either. An absent one is empty.
func textOrNumber(name string, raw json.RawMessage) (text string, isNumber bool, err error) {
	if len(raw) == 0 || json.Unmarshal(raw, &text) == nil {
		return text, false, nil
	}
	if _, err := strconv.ParseUint(string(raw), 10, 32); err != nil {
		return "", false, fault.New(fault.Invalid, "the field %s must be a string, or a whole number from 0 up; it is %.50s", name, raw)
	}
	return string(raw), true, nil
}

func (b editBody) transfer() (wire.Transfer, error) {
	t := wire.Transfer{Path: b.at(b.Source), Dest: b.Dest, Recursive: b.Recursive, Preserve: b.PreserveAttrs}
	return t, cmp.Or(requireField("source", b.Source), requireField("dest", b.Dest))
}

func (b editBody) chmod() (wire.Chmod, error) {
	text, isNumber, err := textOrNumber("mode", b.Mode)
	if err := cmp.Or(requireField("path", b.Path), err, requireField("mode", text)); err != nil {
		return wire.Chmod{}, err
	}
	if isNumber { // the Elixir SDK sends the bits themselves: 493 for 0755
		bits, _ := strconv.ParseUint(text, 10, 32)
		text = strconv.FormatUint(bits, 8)
	}
	mode, err := parseMode(text)
	return wire.Chmod{Path: b.at(b.Path), Mode: mode, Recursive: b.Recursive}, err
}

// ownerField reads a user or a group. As in the system call, -1 changes nothing.
func ownerField(name string, raw json.RawMessage) (string, error) {
	if string(raw) == "-1" {
		return "", nil
	}
	text, _, err := textOrNumber(name, raw)
	return text, err
}

func (b editBody) chown() (wire.Chown, error) {
	user, userErr := ownerField("uid", b.UID)
	group, groupErr := ownerField("gid", b.GID)
	err := cmp.Or(requireField("path", b.Path), userErr, groupErr, requireField("uid or gid", user+group))
	return wire.Chown{Path: b.at(b.Path), User: user, Group: group, Recursive: b.Recursive}, err
}

// editFiles makes a handler that wakes the machine only for a body that is sound.
func editFiles[Args, Answer any](a *api, parse func(editBody) (Args, error), do func(context.Context, *guest.Client, Args) (Answer, error)) handler {
	return func(w http.ResponseWriter, r request) error {
		var body editBody
		if err := readJSON(r, &body); err != nil {
			return err
		}
		args, err := parse(body)
		if err != nil {
			return err
		}
		lease, err := a.Machines.Use(r.Context(), r.ref())
		if err != nil {
			return err
		}
		defer lease.Release()
		ctx, cancel := context.WithTimeout(r.Context(), treeLimit)
		defer cancel()
		answer, err := do(ctx, lease.Guest(), args)
		if err != nil {
			return fileError{err}
		}
		jsonapi.Write(w, http.StatusOK, answer)
		return nil
	}
}

type sourceAndDest struct {
	Source string `json:"source"`
	Dest   string `json:"dest"`
}

func toSourceAndDest(f wire.Affected) sourceAndDest { return sourceAndDest{f.Source, f.Path} }

func rename(ctx context.Context, g *guest.Client, t wire.Transfer) (sourceAndDest, error) {
	renamed, err := g.Rename(ctx, t)
	return toSourceAndDest(renamed), err
}

type copiedFiles struct {
	Copied     []sourceAndDest `json:"copied"`
	Count      int             `json:"count"`
	TotalBytes int64           `json:"totalBytes"`
}

func copyFiles(ctx context.Context, g *guest.Client, t wire.Transfer) (copiedFiles, error) {
	report, err := g.Copy(ctx, t)
	return copiedFiles{jsonapi.Convert(report.Files, toSourceAndDest), report.Count, report.Bytes}, err
}

type affectedFiles[T any] struct {
	Affected []T `json:"affected"`
	Count    int `json:"count"`
}

type fileMode struct {
	Path string `json:"path"`
	Mode string `json:"mode"`
}

func chmod(ctx context.Context, g *guest.Client, change wire.Chmod) (affectedFiles[fileMode], error) {
	report, err := g.Chmod(ctx, change)
	modes := jsonapi.Convert(report.Files, func(f wire.Affected) fileMode { return fileMode{f.Path, formatMode(change.Mode)} })
	return affectedFiles[fileMode]{modes, report.Count}, err
}

type fileOwner struct {
	Path string `json:"path"`
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
}

func chown(ctx context.Context, g *guest.Client, change wire.Chown) (affectedFiles[fileOwner], error) {
	report, err := g.Chown(ctx, change)
	owners := jsonapi.Convert(report.Files, func(f wire.Affected) fileOwner { return fileOwner{f.Path, f.UID, f.GID} })
	return affectedFiles[fileOwner]{owners, report.Count}, err
}
