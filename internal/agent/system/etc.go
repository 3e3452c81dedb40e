package system

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// hostsMark ends the one line of /etc/hosts that the agent owns.
const hostsMark = "# this machine, set by roost"

// writeIdentity writes the machine's names and its name server under root.
func writeIdentity(root string, p wire.Prepare) error {
	etc := filepath.Join(root, "etc")
	errs := []error{
		put(filepath.Join(etc, "hostname"), p.Hostname+"\n", 0o644),
		put(filepath.Join(etc, "machine-id"), p.MachineID+"\n", 0o444),
		edit(filepath.Join(etc, "hosts"), 0o644, func(old string) string { return withHostname(old, p.Hostname) }),
	}
	if p.Network.Gateway.IsValid() {
		errs = append(errs, put(filepath.Join(etc, "resolv.conf"), "nameserver "+p.Network.Gateway.String()+"\n", 0o644))
	}
	return errors.Join(errs...)
}

// withHostname makes a hosts file resolve the machine's name, as sudo expects.
func withHostname(hosts, name string) string {
	if hosts == "" {
		hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost\n"
	}
	var b strings.Builder
	for line := range strings.Lines(hosts) {
		if line = strings.TrimSuffix(line, "\n"); !strings.HasSuffix(line, hostsMark) {
			b.WriteString(line + "\n")
		}
	}
	return b.String() + "127.0.1.1\t" + name + "\t" + hostsMark + "\n"
}

func put(path, contents string, mode fs.FileMode) error {
	return edit(path, mode, func(string) string { return contents })
}

// edit replaces a file whole, and only if it changes. A missing one reads as empty.
func edit(path string, mode fs.FileMode, change func(old string) string) error {
	old, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	contents := change(old)
	if err != nil || contents == old {
		return err
	}
	// sudo passes over names with a dot.
	temp := path + ".roost-new"
	if err = os.WriteFile(temp, []byte(contents), mode); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp) // it may never have been made
	}
	return err
}

// read does not hang on a FIFO or a device that someone has put in a file's place.
func read(path string) (string, error) {
	const maxSize = 32 << 20
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	if info.Size() > maxSize {
		return "", &fs.PathError{Op: "read", Path: path, Err: unix.EFBIG}
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return string(data), err
}
