package docker

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// madeInterfaces lists, by name, the network interfaces made in the guest: those in
// the agent's namespace, and those in any other that has a process or a name.
func madeInterfaces() (own, elsewhere []string, err error) {
	if own, err = interfacesOf("/proc/self", "lo", uplink); err != nil {
		return nil, nil, err
	}
	ownNamespace, _ := os.Readlink("/proc/self/ns/net") // or it is looked at twice
	seen := map[string]bool{ownNamespace: true, "": true}
	processes, _ := filepath.Glob("/proc/[1-9]*") // the pattern is valid
	for _, process := range processes {
		if namespace, _ := os.Readlink(process + "/ns/net"); !seen[namespace] {
			names, err := interfacesOf(process, "lo")
			seen[namespace] = err == nil // or the process has ended
			elsewhere = append(elsewhere, names...)
		}
	}
	named, _ := filepath.Glob("/run/netns/*")
	for _, path := range named {
		elsewhere = append(elsewhere, interfacesAt(path)...)
	}
	// gVisor lists them in another order each time.
	slices.Sort(own)
	slices.Sort(elsewhere)
	return own, elsewhere, nil
}

// interfacesOf lists those in a process's namespace, less those that it was given.
func interfacesOf(process string, given ...string) (names []string, err error) {
	table, err := os.ReadFile(process + "/net/dev")
	for line := range strings.Lines(string(table)) {
		name, _, ok := strings.Cut(strings.TrimSpace(line), ":")
		if ok && !slices.Contains(given, name) {
			names = append(names, name)
		}
	}
	return names, err
}

// interfacesAt lists those in the namespace that is mounted at path, if one is.
func interfacesAt(path string) (names []string) {
	namespace, err := openFile(path)
	if err != nil {
		return nil
	}
	defer namespace.Close()
	handle, err := netlink.NewHandleAt(netns.NsHandle(namespace.Fd()), unix.NETLINK_ROUTE)
	if err != nil {
		return nil
	}
	defer handle.Close()
	links, _ := handle.LinkList() // a partial list is of use too
	for _, link := range links {
		if name := link.Attrs().Name; name != "lo" {
			names = append(names, name)
		}
	}
	return names
}
