package wire

// The calls about listening ports.
const (
	// OpPorts answers with a Reply that holds all the ports.
	OpPorts Op = "ports"
	// OpWatchPorts takes a WatchPorts. It answers with an Item that holds all the
	// ports, and with another after each change, until the host hangs up.
	OpWatchPorts Op = "watch-ports"
)

// MaxPorts is the most ports that are listed. So many fit in one message.
const MaxPorts = 2048

// Port is a TCP port that something in the guest listens on.
type Port struct {
	Port int `json:"port"`
	// Address is the one that it is bound to, such as 0.0.0.0 or ::1.
	Address string `json:"address"`
	// PID is a process that holds the socket, or zero if none was found.
	PID int `json:"pid"`
}

// WatchPorts selects the ports to watch.
type WatchPorts struct {
	// Session keeps to the ports of one command and its descendants.
	Session string `json:"session,omitzero"`
}
