package wire

// Confinement restricts the programs that the agent starts. The zero value does not.
type Confinement struct {
	Root            RootPower `json:"root,omitzero"`
	NoNewPrivileges bool      `json:"no_new_privileges,omitzero"`
	// LimitDevices leaves only the basic devices, and those at the paths in Devices.
	LimitDevices bool     `json:"limit_devices,omitzero"`
	Devices      []string `json:"devices,omitzero"`
}

// RootPower says what root may do. Empty is everything.
type RootPower string

const (
	// RootContained rules over files, users and processes, but not over the kernel.
	RootContained RootPower = "contained"
	// RootPowerless has no capability.
	RootPowerless RootPower = "powerless"
)
