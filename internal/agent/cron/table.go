package cron

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
)

const (
	spoolDir   = "/var/spool/cron/crontabs"
	systemFile = "/etc/crontab"
	systemDir  = "/etc/cron.d"

	// These bound the memory and the time that crontabs cost the first process.
	maxFileBytes = 1 << 20
	maxFiles     = 1000 // in each directory
	maxEntries   = 1000
	maxProblems  = 100
)

// table is what the crontabs say at one moment.
type table struct {
	root     string
	entries  []*entry
	problems []string
	users    map[string]account.User // those looked up, whether they exist or not
	zone     *time.Location
	zoneData string // what zone was read from
}

// systemName is the rule that leaves out the likes of "job.dpkg-old" and "job~".
var systemName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// readTable reads every crontab. tz is the machine's TZ variable.
func readTable(root, tz string) *table {
	t := &table{root: root, users: map[string]account.User{}, zone: time.UTC}
	t.add(systemFile, "")
	for _, name := range t.list(systemDir) {
		if file := path.Join(systemDir, name); systemName.MatchString(name) {
			t.add(file, "")
		} else {
			t.complain("%s: ignored: a name here has only letters, digits, - and _; rename it", file)
		}
	}
	for _, name := range t.list(spoolDir) {
		if !strings.HasPrefix(name, "tmp.") { // crontab is writing it
			t.add(path.Join(spoolDir, name), name)
		}
	}
	if len(t.entries) > 0 {
		t.readZone(tz)
	}
	return t
}

func (t *table) complain(format string, args ...any) {
	if len(t.problems) < maxProblems {
		t.problems = append(t.problems, fmt.Sprintf(format, args...))
	}
}

// list returns the names in a directory that are not hidden.
func (t *table) list(dir string) []string {
	f, err := open(t.root + dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(maxFiles + 1) // an empty directory gives an error
	if len(names) > maxFiles {
		t.complain("%s: some files are ignored, since there are over %d", dir, maxFiles)
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return name[0] == '.' })
}

// add reads the crontab of a user, or with no owner one of the system's.
func (t *table) add(file, owner string) {
	text, info, err := readFile(t.root + file)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err == nil {
		err = t.checkOwner(file, owner, info)
	}
	if err != nil {
		t.complain("%s: ignored: %v", file, err)
		return
	}
	entries, problems := parseCrontab(file, owner, text)
	for _, problem := range problems {
		t.complain("%s", problem)
	}
	for _, e := range entries {
		if len(t.entries) == maxEntries {
			t.complain("%s: ignored from here on: a machine has at most %d entries", e, maxEntries)
			return
		}
		if _, ok := t.user(e.user); ok {
			t.entries = append(t.entries, e)
		} else {
			t.complain("%s: ignored: there is no user %.40q; in this file, a user comes before the command", e, e.user)
		}
	}
}

// checkOwner refuses a file that lets someone run commands as someone else.
func (t *table) checkOwner(file, owner string, info fs.FileInfo) error {
	link, err := os.Lstat(t.root + file)
	if err != nil {
		return err
	}
	if owner == "" {
		if statOf(link).Uid != 0 || statOf(info).Uid != 0 || info.Mode()&0o022 != 0 {
			return fmt.Errorf("it must belong to root, and nobody else may write it; run: sudo chown root %s; sudo chmod 644 %[1]s", file)
		}
		return nil
	}
	user, ok := t.user(owner)
	if !ok {
		return errors.New("there is no user of that name")
	}
	if stat := statOf(link); link.Mode() != 0o600 || stat.Nlink > 1 || stat.Uid != user.UID && stat.Uid != 0 {
		return errors.New("it must be a plain file of that user's, with mode 0600; install it with crontab")
	}
	return nil
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func (t *table) user(name string) (account.User, bool) {
	user, known := t.users[name]
	if !known {
		user = account.NewDatabase(t.root+"/etc", name).User() // root, if there is none
		t.users[name] = user
	}
	return user, user.Name == name
}

// readZone finds the time zone as the C library does for a command.
func (t *table) readZone(tz string) {
	file := "/etc/localtime"
	if tz = strings.TrimPrefix(tz, ":"); path.IsAbs(tz) {
		file = tz
	} else if tz != "" {
		file = path.Join("/usr/share/zoneinfo", tz)
	}
	data, _, err := readFile(t.root + file)
	if tz == "" && errors.Is(err, fs.ErrNotExist) {
		return
	}
	if zone, err := time.LoadLocationFromTZData(file, []byte(data)); err == nil {
		t.zone, t.zoneData = zone, data
	} else {
		t.complain("%s is not a time zone, so entries follow UTC", file)
	}
}

// open neither waits for a FIFO, nor dirties the disk with a time of access.
func open(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOATIME, 0)
}

func readFile(name string) (string, fs.FileInfo, error) {
	f, err := open(name)
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return "", nil, errors.New("it is not a plain file of at most 1 MiB")
	}
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // it is being written again, which will be noticed
	}
	return string(data[:n]), info, err
}
