//go:build !amd64

package vm

// readTSC has no counter to read here, where checkArchitecture refuses VMs.
func readTSC() uint64 { return 0 }
