package wire

// The calls that forward connections.
const (
	// OpDialUnix takes a Socket with a Path, and is otherwise like OpDial.
	OpDialUnix Op = "dial-unix"
	// OpListen takes a Socket and answers with a Listening. The agent listens until the
	// call is closed, or the machine is copied.
	OpListen Op = "listen"
	// OpTake takes the ID of a Listening, and answers with the Socket of the next peer
	// that connects. After that, the call is a Pipe.
	OpTake Op = "take"
	// OpUnlisten takes such an ID, and answers once the address is free again.
	OpUnlisten Op = "unlisten"
)

// Socket is an address in the guest. The agent uses it with the rights of the machine's user.
type Socket struct {
	// Host is an IP address. To listen at, Port may be 0 for any.
	Host string `json:"host,omitzero"`
	Port int    `json:"port,omitzero"`
	// Path makes it a Unix socket.
	Path string `json:"path,omitzero"`
	// Private asks for a Unix socket at a path of the agent's choice.
	Private bool `json:"private,omitzero"`
}

// Listening describes a listener, with the port or the path that it got.
type Listening struct {
	ID uint64 `json:"id"`
	Socket
}
