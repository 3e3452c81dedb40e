// Package account finds the user that commands and file operations run as.
package account

import (
	"cmp"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// User is an account of the guest.
type User struct {
	Name, Home, Shell string
	UID, GID          uint32
	Groups            []uint32

	unknown error
}

const defaultShell = "/bin/sh"

func plainRoot() User { return User{Name: "root", Home: "/root", Shell: defaultShell} }

// Database looks users up in the guest's own files, which the guest may
// change at any time.
type Database struct {
	name string

	mu            sync.Mutex
	passwd, group table
}

// NewDatabase reads the passwd and group files under etc. name is who User finds.
func NewDatabase(etc, name string) *Database {
	return &Database{
		name:   name,
		passwd: table{path: filepath.Join(etc, "passwd")},
		group:  table{path: filepath.Join(etc, "group")},
	}
}

// User returns the user, or root if the guest has none of that name.
func (d *Database) User() User {
	d.mu.Lock()
	defer d.mu.Unlock()
	rows := d.passwd.load()
	user, ok := find(rows, func(u User) bool { return u.Name == d.name })
	if !ok {
		if user, ok = find(rows, func(u User) bool { return u.Name == "root" }); !ok {
			user = plainRoot()
		}
	}
	return d.withGroupsLocked(user)
}

func (d *Database) withGroupsLocked(user User) User {
	user.Groups = []uint32{user.GID}
	for _, row := range d.group.load() {
		if len(row) < 4 || !slices.Contains(strings.Split(row[3], ","), user.Name) {
			continue
		}
		if gid, ok := parseID(row[2]); ok && !slices.Contains(user.Groups, gid) {
			user.Groups = append(user.Groups, gid)
		}
	}
	return user
}

func find(rows [][]string, wanted func(User) bool) (User, bool) {
	for _, row := range rows {
		if len(row) < 7 {
			continue
		}
		uid, uidOK := parseID(row[2])
		gid, gidOK := parseID(row[3])
		user := User{Name: row[0], UID: uid, GID: gid, Home: filepath.Join("/", row[5]), Shell: cmp.Or(row[6], defaultShell)}
		if uidOK && gidOK && wanted(user) {
			return user, true
		}
	}
	return User{}, false
}

func parseID(s string) (uint32, bool) {
	id, err := strconv.ParseUint(s, 10, 32)
	return uint32(id), err == nil && id != math.MaxUint32 // which means "unchanged" to the kernel
}

// table is a file of colon-separated rows, read again only when it has changed.
type table struct {
	path    string
	version version
	rows    [][]string
}

type version struct {
	inode        uint64
	size         int64
	mtime, ctime unix.Timespec
}

func (t *table) load() [][]string {
	const maxSize = 4 << 20
	var stat unix.Stat_t
	if unix.Stat(t.path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	current := version{stat.Ino, stat.Size, stat.Mtim, stat.Ctim}
	if current == t.version {
		return t.rows
	}
	// On a passing failure, the last known user is a better answer than root.
	f, err := os.Open(t.path)
	if err != nil {
		return t.rows
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize))
	if err != nil {
		return t.rows
	}
	t.version, t.rows = current, nil
	for line := range strings.Lines(string(data)) {
		t.rows = append(t.rows, strings.Split(strings.TrimSpace(line), ":"))
	}
	return t.rows
}
