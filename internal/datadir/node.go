package datadir

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// NodeKey is the private key by which other nodes know this one.
func (d Dir) NodeKey() string { return filepath.Join(d.Cluster(), "node.key") }

// NodeIdentity holds the node's name and certificate, and its cluster's authority. It is
// the last file that a founding or a join writes.
func (d Dir) NodeIdentity() string { return filepath.Join(d.Cluster(), "identity.json") }

// NodeSettings holds the settings that a node remembers.
func (d Dir) NodeSettings() string { return filepath.Join(d.Cluster(), "settings.json") }

// NodeClientSecret is the copy of the single sign-on's secret that a node got as it joined.
func (d Dir) NodeClientSecret() string { return filepath.Join(d.Cluster(), "oidc-client-secret") }

// NodeWrites counts the node's writes to its database, to tell if that has lost any.
func (d Dir) NodeWrites() string { return filepath.Join(d.Cluster(), "writes") }

// NodeWaiting says what a node's server waits for, while it cannot start.
func (d Dir) NodeWaiting() string { return filepath.Join(d.Cluster(), "waiting") }

// Watchdog holds what a node's server and its watchdog share. It is beside Run, which goes first.
func (d Dir) Watchdog() string { return d.Run() + ".watchdog" }

// WatchdogCgroup is the watchdog's own, beside the machines'.
func (d Dir) WatchdogCgroup() string { return d.Cgroup() + ".watchdog" }

// IsNode reports whether the directory belongs to a cluster.
func (d Dir) IsNode() bool {
	_, noIdentity := os.Stat(d.NodeIdentity())
	return noIdentity == nil || d.hasNodeFormat()
}

func (d Dir) hasNodeFormat() bool {
	text, _ := os.ReadFile(d.formatFile()) // Check reports that
	return strings.TrimSpace(string(text)) == strconv.Itoa(nodeFormat)
}

// MarkNode keeps every roost that knows no clusters out of the directory.
func (d Dir) MarkNode() error {
	if err := d.Check(); err != nil || d.hasNodeFormat() {
		return err
	}
	return d.writeFormat(nodeFormat)
}
