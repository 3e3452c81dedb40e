package auth

// Action is a kind of thing that a principal may do. Its values are stored, and
// users type them.
type Action string

// The actions on machines.
const (
	// Read sees machines, their settings and their history, but nothing inside them.
	Read Action = "read"
	// Create makes machines and forks.
	Create Action = "create"
	// Destroy deletes machines.
	Destroy Action = "destroy"
	// Exec reaches inside: commands, files, services and ports.
	Exec Action = "exec"
	// Lifecycle wakes, pauses, hibernates, stops and restarts.
	Lifecycle Action = "lifecycle"
	// Checkpoint makes, restores and deletes checkpoints.
	Checkpoint Action = "checkpoint"
	// Configure changes labels, sizes and allowances.
	Configure Action = "configure"
	// Expose makes share links and publishes ports.
	Expose Action = "expose"
	// Policy changes what a machine may reach and do.
	Policy Action = "policy"
	// Visit opens a machine's private URL.
	Visit Action = "visit"
)

// The actions on an organization.
const (
	// Images makes and deletes images.
	Images Action = "images"
	// Volumes makes, attaches and deletes volumes.
	Volumes Action = "volumes"
	// Issue makes and revokes one's own tokens.
	Issue Action = "tokens"
	// Usage sees what the organization has used.
	Usage Action = "usage"
	// Audit reads the audit log.
	Audit Action = "audit"
	// Admin manages members, connectors, webhooks, private networks and the default policy.
	Admin Action = "admin"
)

// The actions on the server.
const (
	// Identify asks who one is, and what the server is. Every principal may.
	Identify Action = "identify"
	// Metrics reads the figures of the whole server.
	Metrics Action = "metrics"
	// Operate manages organizations, their limits, and what they share.
	Operate Action = "operate"
)
