package sandbox

// The ports on which E2B's SDKs expect commands and files, and the code interpreter.
const (
	EnvdPort        = 49983
	InterpreterPort = 49999
)

// HostServes reports whether a sandbox's port is one of those. The server answers them
// itself, and no URL leads to what a guest may have put there.
func HostServes(port int) bool { return port == EnvdPort || port == InterpreterPort }
