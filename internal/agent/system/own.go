package system

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/rootfs"
	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

// nativeBundle holds those of the extra authorities that the image trusted already.
const nativeBundle = "etc/ssl/roost-authorities.native"

// noteNative records which new authorities a bundle has before they are added.
func noteNative(root, bundle string, before, now []string) {
	native := slices.DeleteFunc(slices.Clone(now), func(cert string) bool { return slices.Contains(before, cert) || !strings.Contains(bundle, cert) })
	if len(native) > 0 {
		// Without the record, an image that is built here only lacks what a boot adds again.
		_ = edit(path.Join(root, nativeBundle), 0o644, func(old string) string { return rebundle(old, nil, native) })
	}
}

// OwnFiles finds what the agent has written into a root, which an image that is
// built from it must not hold.
func OwnFiles(root rootfs.Root) rootfs.Own {
	o := ownFiles{root, rootfs.Own{Added: map[string]bool{}, Changed: map[string][]byte{}, Parents: map[string]bool{}}}
	for _, name := range []string{
		"/.roost", "/.sprite/logs", wire.ViewsDir, "/var/lib/roost", "/etc/hostname", "/etc/machine-id", "/etc/resolv.conf",
		extraBundle, nativeBundle, localAuthorities, sudoRules,
	} {
		o.Added[o.locate(name)] = true
	}
	for _, name := range anchorFiles {
		o.Added[o.locate(name)] = true
	}
	for name, target := range spriteLinks {
		if e, err := root.Stat(o.locate(name)); err == nil && e.Linkname == target {
			o.Added[o.locate(name)] = true
		}
	}
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // fails only on a bad address
	modules := "/lib/modules/" + unix.ByteSliceToString(kernel.Release[:])
	for _, dir := range []string{"/.sprite", "/.sprite/bin", modules, "/usr" + modules, path.Dir(modules), "/usr" + path.Dir(modules)} {
		o.Parents[o.locate(dir)] = true
	}
	o.hosts()
	o.authorities()
	return o.Own
}

type ownFiles struct {
	root rootfs.Root
	rootfs.Own
}

// locate follows the links that lead to a name, but not one at the name itself.
func (o ownFiles) locate(name string) string {
	dir, _ := subtree.Resolve(o.root, path.Dir(path.Join("/", name))) // no file lies beyond a loop
	return path.Join(dir, path.Base(name))
}

// read returns where a file really is, and its text, which is empty after a failure.
func (o ownFiles) read(name string) (at, text string) {
	at, _ = subtree.Resolve(o.root, path.Join("/", name))
	text, _ = read(string(o.root) + at)
	return at, text
}

// change gives a file its text without roost's. With none left, all of it was roost's.
func (o ownFiles) change(name, old, text string) {
	if text == "" && old != "" {
		o.Added[name] = true
	} else if text != old {
		o.Changed[name] = []byte(text)
	}
}

func (o ownFiles) hosts() {
	name, old := o.read("/etc/hosts")
	text := withoutOwnLine(old)
	if text == withoutOwnLine(withHostname("", "")) {
		text = ""
	}
	o.change(name, old, text)
}

func withoutOwnLine(hosts string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(hosts)), func(line string) bool {
		return strings.HasSuffix(strings.TrimSpace(line), hostsMark)
	}), "")
}

// authorities takes the extra ones out, but for those that the image has of its own.
func (o ownFiles) authorities() {
	_, recorded := o.read(extraBundle)
	_, native := o.read(nativeBundle)
	kept := slices.Concat(certificates(native), o.installed(o.locate(path.Dir(localAuthorities))))
	for _, bundle := range append([]string{systemBundle}, otherBundles...) {
		name, old := o.read(bundle)
		text := old
		for _, cert := range certificates(recorded) {
			if !slices.Contains(kept, cert) {
				text = strings.ReplaceAll(text, cert, "")
			}
		}
		o.change(name, old, text)
	}

	// update-ca-certificates links to each file, and to each such link by its hash.
	dir := o.locate(path.Dir(systemBundle))
	links, _ := o.root.List(dir) // there need be none
	for _, link := range links {
		if target, _ := subtree.Resolve(o.root, path.Join(dir, link)); path.Dir(target) == o.locate(localAuthorities) {
			o.Added[path.Join(dir, link)] = true
		}
	}
}

// installed returns the authorities that the image's owner has put below dir.
func (o ownFiles) installed(dir string) (certs []string) {
	names, _ := o.root.List(dir) // there need be none
	for _, name := range names {
		name = path.Join(dir, name)
		if e, err := o.root.Stat(name); err != nil || o.Added[name] {
			continue
		} else if e.FileInfo().IsDir() {
			certs = append(certs, o.installed(name)...)
		}
		_, text := o.read(name)
		certs = append(certs, certificates(text)...)
	}
	return certs
}
