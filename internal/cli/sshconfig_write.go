package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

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
	users := filepath.Join(dir, "config")
	text, _ := os.ReadFile(users) // prependLine reports a failure
	if name := c.hostTakenIn(string(text)); name != "" {
		return fmt.Errorf("%s has a Host %s of your own, which these entries would lead elsewhere; to give them other names, add --suffix WORD", users, name)
	}
	own := filepath.Join(dir, "roost.d") // not "roost", which is a likely name for a key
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
	if err := prependLine(users, include); err != nil {
		return fmt.Errorf("%w; put this line at the top of ~/.ssh/config yourself: %s", err, include)
	}
	return nil
}

// hostTakenIn returns one of c's hosts to which a config gives an address of its own, or "".
// An entry that only adds settings does not count, nor does one that roost has printed.
func (c *sshConfig) hostTakenIn(config string) string {
	var name string
	var addressed, printed bool
	for line := range strings.Lines(config + "\nHost *") {
		words := strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("=\"\ufeff", r) })
		if len(words) < 2 {
			continue
		}
		switch keyword := strings.ToLower(words[0]); keyword {
		case "hostname":
			addressed = true
		case "hostkeyalias":
			printed = strings.HasPrefix(words[1], aliasPrefix)
		case "host", "match":
			if name != "" && addressed && !printed {
				return name
			}
			name, addressed, printed = "", false, false
			if i := slices.IndexFunc(c.Hosts, func(h sshHost) bool { return slices.Contains(words[1:], h.Host) }); i >= 0 && keyword == "host" {
				name = c.Hosts[i].Host
			}
		}
	}
	return ""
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
