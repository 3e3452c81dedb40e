package image

// Config is what an image says about the commands that run on it.
type Config struct {
	// Env holds KEY=VALUE pairs.
	Env []string `json:"env,omitempty"`
	// User is "user[:group]", by name or number. Without one, commands run as
	// sprite where the image has that user, and otherwise as root.
	User    string `json:"user,omitempty"`
	WorkDir string `json:"workdir,omitempty"`
	// Entrypoint and Cmd are only shown: a machine's first process is the agent.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	// PackageHosts are where the image's package managers fetch from, each as NAME or
	// NAME:PORT. It is nil for an image that has no record of them.
	PackageHosts []string `json:"package_hosts,omitzero"`
}
