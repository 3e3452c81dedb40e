package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/sshkey"
)

// sshDir returns the user's ~/.ssh. Under sudo that is still the one who will run ssh.
func sshDir() (dir string, sudo bool, _ error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", false, fmt.Errorf("find ~/.ssh: %w", err)
	}
	if name := os.Getenv("SUDO_USER"); name != "" && os.Geteuid() == 0 {
		root, rootErr := user.LookupId("0")
		if caller, err := user.Lookup(name); err == nil && rootErr == nil && caller.Uid != "0" && (home == root.HomeDir || home == caller.HomeDir) {
			home, sudo = caller.HomeDir, true
		}
	}
	return filepath.Join(home, ".ssh"), sudo, nil
}

// publicKeyFiles returns the files in ~/.ssh that match a pattern, without certificates.
func publicKeyFiles(pattern string) (dir string, files []string, _ error) {
	dir, _, err := sshDir()
	if err != nil {
		return "", nil, err
	}
	names, err := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		if !strings.HasSuffix(name, "-cert.pub") {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return dir, files, err
}

func readKeyFile(path string) ([]sshkey.Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	keys, err := sshkey.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

func readKeyText(text string) ([]sshkey.Key, error) { return sshkey.Read(strings.NewReader(text)) }

// keyText matches what no file is called: a key's type and its start, or a key's block.
var keyText = regexp.MustCompile(`(ssh|ecdsa)-\S+\s+AAAA|\n|PRIVATE KEY|^AAAA[A-Za-z0-9+/]{40}`)

// keysToAdd reads every key before any is added, so that a bad file changes nothing.
func keysToAdd(cmd *cobra.Command, args []string) (all []sshkey.Key, err error) {
	if len(args) == 0 {
		return usualKeys(cmd)
	}
	if line := strings.Join(args, " "); !keyText.MatchString(args[0]) && keyText.MatchString(line) && !exists(args[0]) {
		args = []string{line} // one key, without quotes
	}
	for _, arg := range args {
		var keys []sshkey.Key
		switch {
		case arg == "-":
			keys, err = sshkey.Read(cmd.InOrStdin())
		case keyText.MatchString(arg):
			keys, err = readKeyText(arg)
		default:
			keys, err = readKeyFile(arg)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	return all, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// usualKeys passes over a file that is unfit, since nobody asked for that one.
func usualKeys(cmd *cobra.Command) (all []sshkey.Key, _ error) {
	dir, files, err := publicKeyFiles("id_*.pub")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		keys, err := readKeyFile(file)
		if err != nil {
			notef(cmd, "Left out %v", err)
		}
		all = append(all, keys...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("there is no usable id_*.pub in %s; name a file, or make a key with: ssh-keygen -t ed25519", dir)
	}
	return all, nil
}
