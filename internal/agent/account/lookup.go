package account

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
)

// nobody is the kernel's overflow id, which owns no file.
const nobody = 65534

// Lookup finds "user[:group]", each by name or number, as container runtimes do:
// a number needs no entry, and a group takes the place of all the user's own.
// With an error comes a user who has no rights, and for whom Check fails.
func (d *Database) Lookup(spec string) (User, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	user, err := d.lookupLocked(spec)
	if err != nil {
		user = User{Name: "nobody", Home: "/", Shell: defaultShell, UID: nobody, GID: nobody, unknown: err}
	}
	return user, err
}

func (d *Database) lookupLocked(spec string) (User, error) {
	name, group, _ := strings.Cut(spec, ":")
	if name == "" || strings.Contains(group, ":") {
		return User{}, errno.New(unix.EINVAL, "%.80q is not a user; give USER or USER:GROUP, by name or number", spec)
	}
	rows := d.passwd.load()
	uid, numeric := parseID(name)
	user, listed := find(rows, func(u User) bool { return numeric && u.UID == uid || !numeric && u.Name == name })
	switch {
	case listed:
	case name == "root" || numeric && uid == 0:
		user = plainRoot()
	case numeric:
		user = User{Name: strconv.FormatUint(uint64(uid), 10), Home: "/", Shell: defaultShell, UID: uid}
	default:
		return User{}, errno.New(unix.EINVAL, "the machine's /etc/passwd has no user %.80q; add it, or name another with --user", name)
	}
	if group == "" {
		return d.withGroupsLocked(user), nil
	}
	gid, ok := d.groupLocked(group)
	if !ok {
		return User{}, errno.New(unix.EINVAL, "the machine's /etc/group has no group %.80q; add it, or name another with --user", group)
	}
	user.GID, user.Groups = gid, []uint32{gid}
	return user, nil
}

func (d *Database) groupLocked(name string) (uint32, bool) {
	if gid, ok := parseID(name); ok {
		return gid, true
	}
	for _, row := range d.group.load() {
		if len(row) >= 3 && row[0] == name {
			return parseID(row[2])
		}
	}
	return 0, name == "root"
}

// Check fails for a user who stands in for one that does not exist.
func (u User) Check() error { return u.unknown }
