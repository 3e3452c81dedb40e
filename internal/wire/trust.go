package wire

// Connectors is what a guest needs to reach its connectors' hosts.
type Connectors struct {
	// Authority is the PEM of the server's own, which vouches for those hosts alone. It
	// comes before any connector does, since a process reads its authorities only once.
	Authority []byte `json:"authority,omitzero"`
	// Admitted says that the machine has a connector.
	Admitted bool `json:"admitted,omitzero"`
}
