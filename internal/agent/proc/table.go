package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// entry is a line of the process table.
type entry struct {
	pid, parent, session int
	residentPages        int64
}

// snapshot lists the live processes other than this one.
func snapshot() []entry {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // a partial list is of use too
	var entries []entry
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid != os.Getpid() {
			if e, ok := readEntry(pid); ok {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// readEntry reports false for a process that has ended.
func readEntry(pid int) (entry, bool) {
	var buf [1024]byte
	stat, err := readSmall("/proc/"+strconv.Itoa(pid)+"/stat", buf[:])
	if err != nil {
		return entry{}, false
	}
	// The fields follow the program's name, which may hold anything.
	const state, parent, session, resident = 0, 1, 3, 21
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= resident || fields[state] == "Z" {
		return entry{}, false
	}
	e := entry{pid: pid}
	e.parent, _ = strconv.Atoi(fields[parent])
	e.session, _ = strconv.Atoi(fields[session])
	e.residentPages, _ = strconv.ParseInt(fields[resident], 10, 64)
	return e, true
}

// family lists the processes in a session and all that descend from them.
func family(entries []entry, session int) []int {
	var pids []int
	children := map[int][]int{}
	for _, e := range entries {
		if e.session == session {
			pids = append(pids, e.pid)
		} else {
			children[e.parent] = append(children[e.parent], e.pid)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}
