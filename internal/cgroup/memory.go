package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Memory is how much there is, and how much of that could be had without swapping.
type Memory struct{ TotalBytes, AvailableBytes int64 }

// MemoryHeld returns the part of MemoryUsed that the kernel cannot drop: all but
// the cache of files.
func (g *Group) MemoryHeld() (int64, error) {
	text, err := g.read("memory", "memory.stat")
	if g.v2 {
		return sumFields(text, "anon", "shmem"), err
	}
	return sumFields(text, "total_rss", "total_shmem"), err
}

// MemoryRoom returns the memory that the group's processes can have: the host's, or
// less if the group or one above it has a limit, as the root of a container does.
func (g *Group) MemoryRoom() (Memory, error) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return Memory{}, err
	}
	host := Memory{sumFields(string(text), "MemTotal:") << 10, sumFields(string(text), "MemAvailable:") << 10}
	if !strings.Contains(string(text), "MemAvailable:") {
		return Memory{}, errors.New("/proc/meminfo has no MemAvailable")
	}
	return g.within(host), nil
}

// within passes over a group that it cannot read, such as one yet to be made.
func (g *Group) within(room Memory) Memory {
	limits, cache := []string{"memory.limit_in_bytes"}, []string{"total_inactive_file", "total_active_file"}
	if g.v2 {
		limits, cache = []string{"memory.max", "memory.high"}, []string{"inactive_file", "active_file"}
	}
	hostTotal := room.TotalBytes
	for level := *g; ; level.path = filepath.Dir(level.path) {
		for _, file := range limits {
			text, _ := level.read("memory", file)
			limit, err := strconv.ParseInt(text, 10, 64)
			if err != nil || limit >= hostTotal {
				continue // v2 writes "max"
			}
			used, usedErr := level.MemoryUsed()
			if stat, err := level.read("memory", "memory.stat"); err == nil && usedErr == nil {
				free := min(max(limit-used+sumFields(stat, cache...), 0), limit)
				room = Memory{min(room.TotalBytes, limit), min(room.AvailableBytes, free)}
			}
		}
		if level.path == filepath.Dir(level.path) {
			return room
		}
	}
}

// sumFields adds up the numbers of the lines that start with one of the names.
func sumFields(text string, names ...string) (sum int64) {
	for line := range strings.Lines(text) {
		for _, name := range names {
			if rest, ok := strings.CutPrefix(line, name+" "); ok {
				n, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(rest), " kB"), 10, 64) // the kernel wrote it
				sum += n
			}
		}
	}
	return sum
}
