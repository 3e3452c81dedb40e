package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// rows is a file like /etc/passwd that is being changed. Lines that are not understood
// stay as they are.
type rows struct {
	file   staged
	exists bool
	lines  [][]string
}

func (r *rows) read(path string) error {
	const maxSize = 4 << 20
	r.file = staged{path: path, mode: 0o644}
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(filepath.Dir(path), 0o755)
	} else if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSize {
		return fmt.Errorf("%s is not a regular file of at most 4 MiB", path)
	}
	owner := info.Sys().(*syscall.Stat_t)
	r.file, r.exists = staged{path: target, mode: info.Mode().Perm(), uid: owner.Uid, gid: owner.Gid}, true
	data, err := os.ReadFile(target)
	for line := range strings.Lines(string(data)) {
		r.lines = append(r.lines, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	return err
}

func (r *rows) find(name string) []string {
	for _, row := range r.lines {
		if row[0] == name {
			return row
		}
	}
	return nil
}

// add appends a line, unless one has that name.
func (r *rows) add(name, rest string) {
	if r.find(name) == nil {
		r.lines = append(r.lines, strings.Split(name+":"+rest, ":"))
	}
}

// join puts a user among the members of a group, if there is such a group.
func (r *rows) join(group, user string) {
	if row := r.find(group); len(row) == 4 && group != user {
		members := strings.FieldsFunc(row[3], func(c rune) bool { return c == ',' || c == '\r' })
		if !slices.Contains(members, user) {
			row[3] = strings.Join(append(members, user), ",")
		}
	}
}

func (r *rows) id(name string) (uint32, bool) { return idOf(r.find(name)) }

func idOf(row []string) (uint32, bool) {
	if len(row) < 3 {
		return 0, false
	}
	return parseID(row[2])
}

func (r *rows) holds(id uint32) bool {
	return slices.ContainsFunc(r.lines, func(row []string) bool {
		found, ok := idOf(row)
		return ok && found == id
	})
}

func (r *rows) freeID(from uint32) uint32 {
	taken := map[uint32]bool{nobody: true}
	for _, row := range r.lines {
		if id, ok := idOf(row); ok {
			taken[id] = true
		}
	}
	for taken[from] {
		from++
	}
	return from
}

func (r *rows) staged() staged {
	var text strings.Builder
	for _, row := range r.lines {
		text.WriteString(strings.Join(row, ":") + "\n")
	}
	file := r.file
	file.data = text.String()
	return file
}

// staged is a file that is yet to be written.
type staged struct {
	path, data string
	mode       fs.FileMode
	uid, gid   uint32
}

// temp is the same at each try, so that a crash leaves nothing for long. sudo passes over
// a name with a dot.
func (s staged) temp() string { return s.path + ".roost-new" }

func (s staged) write() error {
	create := func() (*os.File, error) { return os.OpenFile(s.temp(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) }
	f, err := create()
	if errors.Is(err, fs.ErrExist) && os.Remove(s.temp()) == nil {
		f, err = create()
	}
	if err != nil {
		return err
	}
	_, err = f.WriteString(s.data)
	return errors.Join(err, f.Chown(int(s.uid), int(s.gid)), f.Chmod(s.mode), f.Sync(), f.Close())
}

// commit puts files in place, in their order and each one whole. They are written side by
// side, so that their syncs share a commit of the disk's journal.
func commit(files []staged) error {
	var writes errgroup.Group
	writes.SetLimit(16)
	for _, file := range files {
		writes.Go(file.write)
	}
	err := writes.Wait()
	for _, file := range files {
		if err == nil {
			err = os.Rename(file.temp(), file.path)
		}
		if err != nil {
			_ = os.Remove(file.temp()) // it may never have been made
		}
	}
	return err
}
