package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"
)

// Working reports whether any thread of the process or of a descendant computes
// or waits for the disk at this instant.
func (p *Process) Working() bool { return slices.ContainsFunc(p.Descendants(), working) }

func working(pid int) bool {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(tasks) // a process that has ended has none
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		var buf [128]byte
		stat, _ := readSmall(tasks+thread.Name()+"/stat", buf[:]) // nor has it a state
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		return bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D"))
	})
}
