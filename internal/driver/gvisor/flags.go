package gvisor

// Flags are runsc's global flags for every machine.
var Flags = []string{
	"--overlay2=none", // or writes stay in the sandbox and never reach the disk
	"--allow-suid",    // for sudo
	"--net-raw", "--allow-packet-socket-write",
	"--host-uds=open",                  // the agent dials a host socket
	"--restore-spec-validation=ignore", // a copy has other host paths than its source
	"--dcache=5000",                    // each entry holds host descriptors, and a sandbox that runs out of them hangs
}
