// Package datadir names everything in the data directory, and the host
// resources that belong to it.
package datadir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/atomicfile"
)

// Format is the newest version of the layout. This build reads it and every earlier one.
const Format = nodeFormat

const (
	hostFormat = 1
	// nodeFormat has its records in PostgreSQL. A roost that knew nothing of that would
	// take its disks for orphans.
	nodeFormat = 2
)

// Dir is a data directory's absolute path, with symbolic links resolved.
type Dir string

// At names the data directory at path, which need not exist.
func At(path string) (Dir, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return Dir(resolve(abs)), nil
}

// resolve follows the links in as much of path as exists, so that a directory
// has one name before and after it is made.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }

func (d Dir) formatFile() string { return d.join("format") }

// Database is the SQLite file.
func (d Dir) Database() string { return d.join("roost.db") }

// AdminToken holds the first token, in the clear.
func (d Dir) AdminToken() string { return d.join("admin.token") }

// SecretKey is the file whose key encrypts the secrets in the database.
func (d Dir) SecretKey() string { return d.join("secret.key") }

// SSHHostKey is the private key by which SSH clients know the server.
func (d Dir) SSHHostKey() string { return d.join("ssh_host_key") }

// BackupKey is the key of the backups.
func (d Dir) BackupKey() string { return d.join("backup.key") }

// Cluster holds a node's identity and what it was told as it joined.
func (d Dir) Cluster() string { return d.join("cluster") }

// Blobs holds images, kernels and programs by digest.
func (d Dir) Blobs() string { return d.join("blobs") }

// Pool holds the disks and snapshots.
func (d Dir) Pool() string { return d.join("pool") }

// PoolFile backs Pool where the data directory cannot reflink.
func (d Dir) PoolFile() string { return d.join("pool.xfs") }

// Scratch holds work in progress that nothing refers to.
func (d Dir) Scratch() string { return d.join("scratch") }

// Certificates holds what was obtained for --domain, with the private keys.
func (d Dir) Certificates() string { return d.join("certificates") }

// KVMProbe remembers whether KVM worked in this boot of the host.
func (d Dir) KVMProbe() string { return d.join("kvm.json") }

// Log is the output of a server that runs in the background.
func (d Dir) Log() string { return d.join("server.log") }

// PIDFile names the running server's process.
func (d Dir) PIDFile() string { return d.join("server.pid") }

// URLFile holds the address that the server last listened on.
func (d Dir) URLFile() string { return d.join("server.url") }

// Cgroup is the parent of the machines' cgroups.
func (d Dir) Cgroup() string { return "roost-" + d.key() }

// Run holds what a host reboot ends: mounts, namespaces and sockets. It is
// outside the data directory because a socket's path has at most 108 bytes.
func (d Dir) Run() string { return "/run/roost-" + d.key() }

// key lets several servers share a host.
func (d Dir) key() string {
	sum := sha256.Sum256([]byte(d))
	return hex.EncodeToString(sum[:6])
}

// Exists reports whether the directory has been set up.
func (d Dir) Exists() bool {
	_, err := os.Stat(d.formatFile())
	return err == nil
}

// Check refuses a directory that this build must not touch: one that a newer
// build wrote, or one that holds something else.
func (d Dir) Check() error {
	text, err := os.ReadFile(d.formatFile())
	if errors.Is(err, fs.ErrNotExist) {
		return d.checkUnused()
	} else if err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return fmt.Errorf("%s should hold a format version such as %d; restore it from a backup", d.formatFile(), hostFormat)
	}
	if version > Format {
		return fmt.Errorf("%s has format %d and this roost reads up to format %d; use the newer roost that wrote it", d, version, Format)
	}
	return nil
}

// checkUnused makes sure that start-up, which clears away what it does not
// know, will find nothing of anyone else's under the names that roost uses.
func (d Dir) checkUnused() error {
	for _, path := range []string{d.Database(), d.Blobs(), d.Pool(), d.PoolFile(), d.Scratch()} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, but %s is not a roost data directory: it has no file named format; choose another with --data or ROOST_DATA", path, d)
		}
	}
	return nil
}

// Init checks the directory and makes it if it is new.
func (d Dir) Init() error {
	if err := d.Check(); err != nil || d.Exists() {
		return err
	}
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return err
	}
	return d.writeFormat(hostFormat)
}

func (d Dir) writeFormat(version int) error {
	return atomicfile.Write(d.formatFile(), fmt.Appendf(nil, "%d\n", version), 0o644)
}
