package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/roostvm/roost/internal/atomicfile"
)

// write keeps the entries and the host key in files of roost's own, which ~/.ssh/config includes.
func (c *sshConfig) write() error {
	const instead = "print the entries instead, with: roost ssh-config >> ~/.ssh/config"
	dir, sudo, err := sshDir()
	switch {
	case err != nil:
		return err
	case sudo:
		return errors.New("under sudo, --write would leave root's files in your ~/.ssh; " + strings.Replace(instead, "roost", "sudo roost", 1))
	case !quotable(dir):
		return fmt.Errorf("ssh would misread the path %q; %s", dir, instead)
	}
	own := filepath.Join(dir, "roost")
	knownHosts := filepath.Join(own, c.domain()+".known_hosts")
	if pinned, err := os.ReadFile(knownHosts); err == nil && strings.TrimSpace(string(pinned)) != c.knownHost() {
		return fmt.Errorf("the hosts of %s have another host key than this server's %s; for a second server, add --suffix WORD; "+
			"if this one has rightly changed its key, delete %s", c.domain(), c.Fingerprint, knownHosts)
	}
	c.File = filepath.Join(own, c.domain()+".conf")
	c.Text = "# roost ssh-config --write replaces this file, so put your own settings in ~/.ssh/config.\n" +
		c.render("UserKnownHostsFile "+quotePath(knownHosts))
	if err := os.MkdirAll(own, 0o700); err != nil {
		return err
	}
	if err := errors.Join(atomicfile.Write(knownHosts, []byte(c.knownHost()+"\n"), 0o600), atomicfile.Write(c.File, []byte(c.Text), 0o600)); err != nil {
		return err
	}
	include := "Include " + quotePath(filepath.Join(own, "*.conf"))
	if err := prependLine(filepath.Join(dir, "config"), include); err != nil {
		return fmt.Errorf("%w; put this line at the top of ~/.ssh/config yourself: %s", err, include)
	}
	return nil
}

// prependLine puts a line first in a file that lacks it, where it falls under no Host.
// The file keeps its bytes and its mode, and a link to it stays a link.
func prependLine(path, line string) error {
	var old []byte
	mode := fs.FileMode(0o600)
	if exists(path) {
		var err error
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if mode = info.Mode().Perm(); !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file", path)
		}
		if old, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	text, marked := bytes.CutPrefix(old, []byte("\ufeff"))
	for have := range bytes.Lines(text) {
		if string(bytes.TrimSpace(have)) == line {
			return nil
		}
	}
	switch {
	case mode&0o200 == 0:
		return fmt.Errorf("%s is read-only", path)
	case bytes.IndexByte(text, 0) >= 0:
		return fmt.Errorf("%s is not text in UTF-8", path)
	case bytes.Contains(text, []byte("\r\n")):
		line += "\r"
	}
	if marked {
		line = "\ufeff" + line
	}
	return atomicfile.Write(path, append([]byte(line+"\n"), text...), mode)
}
