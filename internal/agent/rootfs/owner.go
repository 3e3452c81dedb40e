package rootfs

import (
	"bufio"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/tartree/subtree"
)

type owner struct{ uid, gid int }

// findOwner reads "user[:group]", and returns nil for "". Without a group, a name
// has its own, and a number stands for both.
func (r Root) findOwner(text string) (*owner, error) {
	if text == "" {
		return nil, nil
	}
	user, group, _ := strings.Cut(text, ":")
	ids, err := r.findIDs("user", "/etc/passwd", user)
	if err != nil {
		return nil, err
	}
	o := &owner{ids[0], ids[len(ids)-1]}
	if group != "" {
		if ids, err = r.findIDs("group", "/etc/group", group); err != nil {
			return nil, err
		}
		o.gid = ids[0]
	}
	return o, nil
}

// findIDs returns the numbers in a name's row, of which there is at least one.
func (r Root) findIDs(kind, table, name string) ([]int, error) {
	if ids := numbers(name); len(ids) > 0 {
		return ids, nil
	} else if name == "root" || name == "" {
		return []int{0}, nil
	}
	table, _ = subtree.Resolve(r, table) // after a failure there is no such row
	if f, err := r.Open(table); err == nil {
		defer f.Close()
		for rows := bufio.NewScanner(f); rows.Scan(); {
			if row := strings.Split(rows.Text(), ":"); len(row) >= 4 && row[0] == name {
				if ids := numbers(row[2], row[3]); len(ids) > 0 {
					return ids, nil
				}
			}
		}
	}
	return nil, errno.New(unix.EINVAL, "the image has no %s %q; add one in an earlier step, or give a number", kind, name)
}

// numbers parses fields up to the first that is no id.
func numbers(fields ...string) (ids []int) {
	for _, field := range fields {
		id, err := strconv.ParseUint(field, 10, 32)
		if err != nil {
			break
		}
		ids = append(ids, int(id))
	}
	return ids
}
