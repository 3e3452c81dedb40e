// Package beneath resolves a path without leaving a directory, one name at a time.
//
// os.Root cannot do that in a gVisor guest. It relies on O_NOFOLLOW, and there an open with
// O_DIRECTORY follows a link in spite of that flag. Nor does gVisor have openat2.
package beneath

import (
	"errors"
	"strings"
	"syscall"
)

// maxLinks is how many links one path may pass, as in Linux.
const maxLinks = 40

// ErrOutside is for an absolute link, and for a link or a ".." that leads above the top.
var ErrOutside = errors.New("a link is absolute or leads outside the directory")

// Dir is an open directory. Its methods take one name in it, or ".".
type Dir[D any] interface {
	// Readlink fails for all but a link, and gives its target with slashes.
	Readlink(name string) (string, error)
	// OpenDir fails for a link, even one that has appeared since Readlink.
	OpenDir(name string) (D, error)
	Close() error
}

// Resolve walks a path with slashes under top. It returns the last name, which need not
// exist, with the directory that this is in. The caller closes that. The name is "." for a
// path that ends in a slash or a dot.
func Resolve[D Dir[D]](top D, path string, followLast bool) (none D, last string, _ error) {
	start, err := top.OpenDir(".")
	if err != nil {
		return none, "", err
	}
	way := []D{start}
	pop := func() (inner D) {
		inner, way = way[len(way)-1], way[:len(way)-1]
		return inner
	}
	defer func() {
		for len(way) > 0 {
			pop().Close()
		}
	}()
	for rest, links := strings.Split(path, "/"), 0; len(rest) > 0; {
		here, name := way[len(way)-1], rest[0]
		rest = rest[1:]
		switch {
		case name == "" || name == ".":
			continue
		case name == ".." && len(way) == 1:
			return none, "", ErrOutside
		case name == "..":
			pop().Close()
			continue
		case len(rest) == 0 && !followLast:
			return pop(), name, nil
		}
		if target, err := here.Readlink(name); err == nil {
			if links++; links > maxLinks {
				return none, "", syscall.ELOOP
			} else if strings.HasPrefix(target, "/") {
				return none, "", ErrOutside
			}
			rest = append(strings.Split(target, "/"), rest...)
			continue
		} else if len(rest) == 0 {
			return pop(), name, nil
		}
		next, err := here.OpenDir(name)
		if err != nil {
			return none, "", err
		}
		way = append(way, next)
	}
	return pop(), ".", nil
}
