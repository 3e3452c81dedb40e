package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// firstID is where the ids of people begin.
const firstID = 1000

var validName = regexp.MustCompile(`^[a-z_][a-z0-9_-]{0,31}$`)

// Registry adds users to a guest's files, as useradd would if the image had it.
type Registry struct {
	*Database
	root string

	adding sync.Mutex
}

// NewRegistry returns the registry of the system under root, which is empty in a guest.
func NewRegistry(root string) *Registry {
	return &Registry{Database: NewDatabase(root+"/etc", ""), root: root}
}

// Ensure makes the account unless a user has its name.
//
// The user's line in /etc/passwd is written last, and every step before it gives the same
// result when repeated. So the next call completes one that was cut short.
func (r *Registry) Ensure(a wire.Account) (wire.AccountInfo, error) {
	if user, err := r.Lookup(a.Name); err == nil {
		return user.info(false), nil
	}
	if !validName.MatchString(a.Name) {
		return wire.AccountInfo{}, errno.New(unix.EINVAL,
			"cannot make the user %.80q; a name has up to 32 lowercase letters, digits, - and _, and starts with a letter or _", a.Name)
	}
	r.adding.Lock()
	defer r.adding.Unlock()
	unlock, err := r.lockFiles()
	if err != nil {
		return wire.AccountInfo{}, err
	}
	defer unlock()
	if user, err := r.Lookup(a.Name); err == nil {
		return user.info(false), nil
	}
	user, err := r.add(a)
	if err != nil {
		return wire.AccountInfo{}, errno.Wire(fmt.Errorf("make the user %s: %w", a.Name, err))
	}
	return user.info(true), nil
}

func (u User) info(made bool) wire.AccountInfo {
	return wire.AccountInfo{UID: u.UID, GID: u.GID, Home: u.Home, Shell: u.Shell, Made: made}
}

// lockFiles takes the lock of useradd and passwd, where they have ever run.
func (r *Registry) lockFiles() (unlock func(), _ error) {
	const patience, retry = 10 * time.Second, 50 * time.Millisecond
	f, err := os.OpenFile(r.root+"/etc/.pwd.lock", os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return func() {}, nil
	}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(retry) {
		err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return func() { f.Close() }, nil
		}
	}
	f.Close()
	return nil, errno.New(unix.EBUSY, "another program is changing the machine's users; try again when it has ended")
}

func (r *Registry) add(a wire.Account) (User, error) {
	var passwd, group, shadow, gshadow rows
	if err := errors.Join(passwd.read(r.root+"/etc/passwd"), group.read(r.root+"/etc/group"),
		shadow.read(r.root+"/etc/shadow"), gshadow.read(r.root+"/etc/gshadow")); err != nil {
		return User{}, err
	}
	passwd.add("root", "x:0:0:root:/root:"+defaultShell)
	group.add("root", "x:0:")

	user := User{Name: a.Name, Home: "/home/" + a.Name, Shell: r.shell(), UID: passwd.freeID(firstID)}
	var grouped bool
	if user.GID, grouped = group.id(a.Name); !grouped {
		user.GID = group.freeID(user.UID)
	}
	group.add(a.Name, fmt.Sprintf("x:%d:", user.GID))
	gshadow.add(a.Name, "!::")
	joined := []string{"users"}
	if a.Sudo {
		joined = append(joined, "sudo", "docker")
	}
	for _, name := range joined {
		group.join(name, a.Name)
		gshadow.join(name, a.Name)
	}
	shadow.add(a.Name, "!:::::::")
	// A line of that name that could not be read as a user would hide the new one from libc.
	passwd.lines = slices.DeleteFunc(passwd.lines, func(row []string) bool { return row[0] == a.Name })
	passwd.add(a.Name, fmt.Sprintf("x:%d:%d::%s:%s", user.UID, user.GID, user.Home, user.Shell))

	files, err := r.makeHome(user, func(uid uint32) bool { return uid != 0 && uid != user.UID && passwd.holds(uid) })
	if err != nil {
		return User{}, err
	}
	if a.Sudo { // also without sudo, which may be installed later
		dir := r.root + "/etc/sudoers.d"
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return User{}, err
		}
		files = append(files, staged{path: dir + "/roost-user-" + a.Name, data: a.Name + " ALL=(ALL:ALL) NOPASSWD: ALL\n", mode: 0o440})
	}
	for _, secret := range []rows{shadow, gshadow} {
		if secret.exists {
			files = append(files, secret.staged())
		}
	}
	return user, commit(append(files, group.staged(), passwd.staged()))
}

// shell returns the best shell that the image has, or where one would be.
func (r *Registry) shell() string {
	for _, shell := range []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", defaultShell, "/usr/bin/sh"} {
		if info, err := os.Stat(r.root + shell); err == nil && info.Mode().IsRegular() && info.Mode()&0o001 != 0 {
			return shell
		}
	}
	return defaultShell
}

// makeHome makes the home and the directories and links of /etc/skel, and returns the files
// that remain to be written. It replaces nothing, and leaves alone a home that is another's.
func (r *Registry) makeHome(user User, another func(uid uint32) bool) (files []staged, _ error) {
	const maxEntries, maxBytes = 1000, 32 << 20
	home, skel := r.root+user.Home, r.root+"/etc/skel/"
	if err := os.MkdirAll(home, 0o755); err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(home, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || another(stat.Uid) {
		return nil, err
	}

	owned := []string{home}
	entries, size := 0, 0
	err := filepath.WalkDir(skel, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == skel {
			return nil // an image may have no such directory
		}
		if entries++; entries > maxEntries || size > maxBytes {
			return fs.SkipAll
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		dest := filepath.Join(home, strings.TrimPrefix(path, skel))
		old, _ := os.Lstat(dest) // nil if the name is free
		switch {
		case old != nil && entry.IsDir() && !old.IsDir():
			return fs.SkipDir
		case entry.IsDir():
			owned = append(owned, dest)
			return os.MkdirAll(dest, info.Mode().Perm())
		case old != nil:
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			owned = append(owned, dest)
			return os.Symlink(target, dest)
		case entry.Type().IsRegular() && info.Size() <= maxBytes:
			data, err := os.ReadFile(path)
			size += len(data)
			files = append(files, staged{path: dest, data: string(data), mode: info.Mode().Perm(), uid: user.UID, gid: user.GID})
			return err
		}
		return nil
	})
	for _, path := range owned {
		err = errors.Join(err, os.Lchown(path, int(user.UID), int(user.GID)))
	}
	return files, err
}
