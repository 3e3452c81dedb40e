package listening

import (
	"os"
	"slices"
	"strconv"
)

// maxSearches is how often a socket's owner is looked for in vain. One search can
// miss a daemon that is just forking, and the kernel's own sockets have no owner.
const maxSearches = 3

// owner is a process that holds a socket.
type owner struct {
	pid        int
	descriptor string // its path in /proc
	searches   int
}

// owners maps sockets, by their link, to what is known of who holds them.
type owners map[string]owner

// update returns the owners of the given sockets. Finding one means reading every
// descriptor in the guest, so one that is known is only checked.
func (known owners) update(sockets []socket) owners {
	found, wanted := owners{}, map[string]bool{}
	for _, s := range sockets {
		o := known[s.link]
		if o.pid != 0 && readLink(o.descriptor) != s.link {
			o = owner{}
		}
		if o.pid == 0 && o.searches < maxSearches {
			o.searches++
			wanted[s.link] = true
		}
		found[s.link] = o
	}
	if len(wanted) > 0 {
		found.search(wanted)
	}
	return found
}

// search goes by rising pid, so that a server comes before the workers it forked.
func (known owners) search(wanted map[string]bool) {
	for _, pid := range numbersIn("/proc") {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		for _, fd := range numbersIn(dir) {
			descriptor := dir + strconv.Itoa(fd)
			if link := readLink(descriptor); wanted[link] {
				known[link] = owner{pid: pid, descriptor: descriptor}
				if delete(wanted, link); len(wanted) == 0 {
					return
				}
			}
		}
	}
}

func readLink(path string) string {
	link, _ := os.Readlink(path) // the descriptor may have been closed
	return link
}

// numbersIn lists the names in a directory that are numbers, in rising order.
func numbersIn(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil // the process has ended
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // a partial list is of use too
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}
