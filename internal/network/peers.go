package network

// Peers are the machines that a guest shares a private network with.
type Peers interface{}
