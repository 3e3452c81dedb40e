// Package image builds the read-only root filesystems that machines start from.
package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// The names of the built-in images.
const (
	Base        = "base"
	Dev         = "dev"
	Interpreter = "code-interpreter"
)

const suite = "trixie" // Debian 13

//go:embed recipes
var recipes embed.FS

// BuiltIn is the recipe of an image that roost builds itself.
type BuiltIn struct {
	Name string
	// Room is the disk space that a build needs, for the tree and the image together.
	Room int64
	// parts name the files in recipes: NAME.packages are installed, and then each
	// NAME.sh runs in turn.
	parts []string
	// options are more arguments for mmdebstrap.
	options []string
}

// lean makes a large build quicker and its image smaller.
var lean = []string{
	"--dpkgopt=force-unsafe-io",
	"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-include=/usr/share/doc/*/copyright",
	"--dpkgopt=path-exclude=/usr/share/man/*/*", "--dpkgopt=path-exclude=/usr/share/info/*",
	"--dpkgopt=path-exclude=/usr/share/locale/*/*",
}

// Find returns the recipe of a built-in image.
func Find(name string) (BuiltIn, bool) {
	switch name {
	case Base:
		return BuiltIn{Name: Base, Room: 2 << 30, parts: []string{Base}}, true
	case Dev:
		return BuiltIn{Name: Dev, Room: 8 << 30, parts: []string{Base, Dev}, options: lean}, true
	case Interpreter:
		return BuiltIn{Name: Interpreter, Room: 4 << 30, parts: []string{Base, Interpreter}, options: lean}, true
	}
	return BuiltIn{}, false
}

// Recipe changes whenever Build would do something else.
func (b BuiltIn) Recipe() string {
	text := suite + b.packages() + strings.Join(b.options, " ")
	for _, part := range b.parts {
		text += recipeFile(part + ".sh")
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

func (b BuiltIn) packages() string {
	var names []string
	for _, part := range b.parts {
		for line := range strings.Lines(recipeFile(part + ".packages")) {
			line, _, _ = strings.Cut(line, "#")
			names = append(names, strings.Fields(line)...)
		}
	}
	return strings.Join(names, ",")
}

func recipeFile(name string) string {
	text, err := recipes.ReadFile("recipes/" + name)
	if err != nil {
		panic(err) // the names are fixed in Find
	}
	return string(text)
}

// online runs the script in $2 inside the tree $1, with the host's way to the
// internet. Lent as mounts, the host's files cannot end up in the image.
const online = `set -eu
for file in /etc/resolv.conf /etc/hosts; do
	if test -f "$file" && test -f "$1$file"; then mount --bind -o ro "$file" "$1$file"; fi
done
if test -f "$ROOST_BUNDLE"; then mount --bind -o ro "$ROOST_BUNDLE" "$1/etc/ssl/certs/ca-certificates.crt"; fi
exec chroot "$1" sh -c "$2"`

// Build writes the image to dest, as EROFS. It works in dest's directory, which
// only root may be able to reach and the caller removes.
func (b BuiltIn) Build(ctx context.Context, dest string, log io.Writer) error {
	tree := filepath.Join(filepath.Dir(dest), "tree")
	// apt's lists are kept, so that "apt-get install" works as the first command.
	args := append([]string{"--mode=root", "--variant=apt", "--skip=cleanup/apt/lists", "--include=" + b.packages()}, b.options...)
	env := append(os.Environ(), "ROOST_ONLINE="+online, "ROOST_BUNDLE="+hostBundle())
	for _, part := range b.parts {
		variable := "ROOST_RECIPE_" + strings.ReplaceAll(part, "-", "_")
		env = append(env, variable+"="+recipeFile(part+".sh"))
		hook := `chroot "$1" sh -c "$%s"`
		if part != Base {
			hook = `unshare --mount sh -c "$ROOST_ONLINE" sh "$1" "$%s"`
		}
		args = append(args, "--customize-hook="+fmt.Sprintf(hook, variable))
	}
	bootstrap := exec.CommandContext(ctx, "mmdebstrap", append(args, suite, tree)...)
	bootstrap.Env, bootstrap.Dir = env, "/"
	// With namespaces of its own, the build's mounts and processes end with it,
	// however it ends.
	bootstrap.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWPID}
	if err := run(bootstrap, log); err != nil {
		return err
	}
	fmt.Fprintln(log, "Packing the image")
	return Pack(ctx, tree, dest, log)
}

// hostBundle is the file of the certificate authorities that the host trusts.
func hostBundle() string {
	if _, err := os.Stat("/etc/pki/tls/certs/ca-bundle.crt"); err == nil {
		return cmp.Or(os.Getenv("SSL_CERT_FILE"), "/etc/pki/tls/certs/ca-bundle.crt")
	}
	return cmp.Or(os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt")
}
