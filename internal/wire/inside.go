package wire

// OpAccept waits for a request on the guest's API socket. The agent replies with
// a Caller, the host sends a Reply of its own to take it, and the call goes on as
// a Pipe that carries one HTTP request and its response.
const OpAccept Op = "accept"

// Caller describes a connection to the API socket.
type Caller struct {
	// Repeated says that a host took the request before, and was lost before it
	// answered. So the request may have had its effect.
	Repeated bool `json:"repeated,omitzero"`
	// Copied says that the guest has taken a new identity since then.
	Copied bool `json:"copied,omitzero"`
}
