package bench

import (
	"context"
	_ "embed"
	"strconv"
)

// holderPort is on the guest's loopback.
const holderPort = "7797"

var (
	//go:embed hold_memory.py
	holder string
	//go:embed read_memory.pl
	reader string
)

// HoldMemory is a command for the base image that leaves that many MiB in use, and prints "ok".
func HoldMemory(mebibytes int) []string {
	return []string{"python3", "-c", holder, holderPort, strconv.Itoa(mebibytes)}
}

// ReadMemory is a command for root that prints "ok" once the memory has been read: what
// HoldMemory has left, or else that of every process.
func ReadMemory(held bool) []string {
	if held {
		return []string{"bash", "-c", `read -r word </dev/tcp/127.0.0.1/` + holderPort + ` && echo "$word"`}
	}
	return []string{"perl", "-e", reader}
}

func (m *Machine) readMemory(ctx context.Context) error {
	cmd := m.command(ctx, ReadMemory(m.holds))
	cmd.User = "root"
	return sayOK(cmd)
}
