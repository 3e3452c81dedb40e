package egress

// Reason says why traffic was refused. It is empty for traffic that was not. Its
// values are stored, and are in the API.
type Reason string

// The reasons.
const (
	NotAllowed    Reason = "not_allowed"
	Denied        Reason = "denied"
	WrongPort     Reason = "port_not_allowed"
	DirectAddress Reason = "direct_address"
	WrongName     Reason = "name_mismatch"
	NoName        Reason = "no_name"
	HiddenName    Reason = "encrypted_name"
	Unreadable    Reason = "unreadable"
	Datagram      Reason = "udp"
	Private       Reason = "private_address"
)

var explanations = map[Reason]string{
	NotAllowed:    "no rule allows the name",
	Denied:        "a rule denies it",
	WrongPort:     "the name is allowed, but not on this port",
	DirectAddress: "the address came from no allowed name, and no cidr rule allows it",
	WrongName:     "TLS or HTTP asked an allowed address for another name",
	NoName:        "TLS or HTTP gave no host name, which only a cidr rule allows",
	HiddenName:    "TLS offered Encrypted Client Hello, as browsers do, to a host that may read a name hidden in it; to admit that, run: roost policy allow NAME --ech",
	Unreadable:    "the stream was a tunnel, or not TLS or HTTP whose name can be checked; only a cidr rule allows it",
	Datagram:      "only a cidr rule allows UDP",
	Private:       "the address is private or protected; only the server's --allow-private opens such addresses",
}

// Explain returns the reason in words.
func (r Reason) Explain() string { return explanations[r] }
