package wire

// OpDial takes a Dial. After its empty reply, the call is a Pipe.
const OpDial Op = "dial"

// Dial asks for a TCP connection from inside the guest.
type Dial struct {
	// Host is the guest itself if empty or "localhost".
	Host string `json:"host,omitzero"`
	Port int    `json:"port"`
}
