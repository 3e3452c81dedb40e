package image

import (
	"errors"
	"io/fs"
	"os"
)

// mountPoints are the directories that a machine needs, parents first. They are in
// the image so that a machine with a full disk still boots.
var mountPoints = []string{"proc", "sys", "dev", "run", ".roost", ".roost/link", ".sprite", ".sprite/bin", ".sprite/checkpoints"}

const agentFile = ".roost/agent"

// makeBootable gives a tree the paths that a machine needs, in place of whatever
// else is there. The tree is untrusted, and no link in it is followed.
func makeBootable(tree string) error {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range mountPoints {
		if err := ensureDir(root, dir, 0o755); err != nil {
			return err
		}
	}
	// These two may also be links to directories.
	for dir, mode := range map[string]fs.FileMode{"etc": 0o755, "tmp": 0o777 | fs.ModeSticky} {
		if info, err := root.Lstat(dir); err == nil && info.Mode().Type() == fs.ModeSymlink {
			continue
		}
		if err := ensureDir(root, dir, mode); err != nil {
			return err
		}
	}
	if err := root.RemoveAll(agentFile); err != nil {
		return err
	}
	return root.WriteFile(agentFile, nil, 0o644)
}

func ensureDir(root *os.Root, name string, mode fs.FileMode) error {
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	if err := errors.Join(root.RemoveAll(name), root.Mkdir(name, 0o700)); err != nil {
		return err
	}
	return root.Chmod(name, mode)
}
