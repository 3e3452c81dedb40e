package wire

// OpEnsureAccount takes an Account, makes it unless the guest has a user of that name,
// and replies with an AccountInfo.
const OpEnsureAccount Op = "ensure-account"

// Account is a user that a guest must have. One that exists is left as it is.
type Account struct {
	Name string `json:"name"`
	// Sudo lets a new user run sudo without a password, and use Docker.
	Sudo bool `json:"sudo,omitzero"`
}

// AccountInfo describes a user of the guest.
type AccountInfo struct {
	UID   uint32 `json:"uid"`
	GID   uint32 `json:"gid"`
	Home  string `json:"home"`
	Shell string `json:"shell"`
	// Made says that the user was missing.
	Made bool `json:"made,omitzero"`
}
