// Package wire defines what the host and a machine's agent say to each other.
//
// Every call is one stream. The host opens it and sends a Request; the agent
// answers with a Reply or an Error. Bulk data travels as Data or Item messages
// that End closes, so a cut stream is never taken for a complete one.
//
// A sleeping machine may hold an agent older than its host, so fields, ops and
// kinds are only ever added.
package wire

import (
	"encoding/json"
	"net/netip"
	"time"
)

// Op names a call.
type Op string

// The calls that an agent serves.
const (
	OpPrepare       Op = "prepare"
	OpSetClock      Op = "set-clock"
	OpSync          Op = "sync"
	OpShutdown      Op = "shutdown"
	OpStart         Op = "start"
	OpStartDetached Op = "start-detached"
	OpAttach        Op = "attach"
	OpSessions      Op = "sessions"
	OpSignal        Op = "signal"
	OpKill          Op = "kill"
	OpReadFile      Op = "read-file"
	OpWriteFile     Op = "write-file"
	OpStat          Op = "stat"
	OpList          Op = "list"
	OpDelete        Op = "delete"
	OpReadTar       Op = "read-tar"
	OpWriteTar      Op = "write-tar"
)

// Request opens a call. Each op reads only the fields that it needs.
type Request struct {
	Op      Op            `json:"op"`
	Prepare Prepare       `json:"prepare,omitzero"`
	Time    time.Time     `json:"time,omitzero"`
	Command Command       `json:"command,omitzero"`
	Attach  Attach        `json:"attach,omitzero"`
	Session string        `json:"session,omitzero"`
	Signal  string        `json:"signal,omitzero"`
	Timeout time.Duration `json:"timeout,omitzero"`
	Path    Path          `json:"path,omitzero"`
	Write   Write         `json:"write,omitzero"`
	List    List          `json:"list,omitzero"`
	Delete  Delete        `json:"delete,omitzero"`
	// Args is for the ops that have a type of their own.
	Args json.RawMessage `json:"args,omitzero"`
}

// NewRequest returns a request whose Args are args.
func NewRequest(op Op, args any) (Request, error) {
	encoded, err := json.Marshal(args)
	return Request{Op: op, Args: encoded}, err
}

// Capabilities that either end may announce.
const (
	CapabilityExec  = "exec"
	CapabilityFiles = "files"
	CapabilityTar   = "tar"
	// CapabilityPolicy says that an agent enforces all of a Prepare's limits.
	CapabilityPolicy = "policy"
	// CapabilityUser says that an agent heeds a Command's User.
	CapabilityUser = "user"
	// CapabilityTrust says that an agent knows Connectors, and takes them and the Authorities
	// from every Prepare, not only from one that brings a new identity.
	CapabilityTrust = "trust"
)

// Capabilities lists what this version can do.
func Capabilities() []string {
	return []string{CapabilityExec, CapabilityFiles, CapabilityTar, CapabilityPolicy, CapabilityUser, CapabilityTrust}
}

// Prepare makes a guest fit to admit users. The host sends it after every
// start, load, resume and adoption. The agent takes the identity in it only
// when BootID differs from the one that it holds.
type Prepare struct {
	// Capabilities, Time and Entropy are filled in by the host's client.
	Capabilities []string  `json:"capabilities,omitzero"`
	Time         time.Time `json:"time,omitzero"`
	Entropy      []byte    `json:"entropy,omitzero"`

	Hostname  string `json:"hostname,omitzero"`
	MachineID string `json:"machine_id,omitzero"`
	BootID    string `json:"boot_id,omitzero"`
	// Loaded says that the runtime was started from a snapshot.
	Loaded bool `json:"loaded,omitzero"`
	// Env holds KEY=VALUE pairs for every command.
	Env []string `json:"env,omitzero"`
	// Authorities is the PEM of extra certificate authorities to trust.
	Authorities []byte     `json:"authorities,omitzero"`
	Connectors  Connectors `json:"connectors,omitzero"`
	// MemoryBytes and Processes limit all commands together; zero is no limit.
	MemoryBytes int64       `json:"memory_bytes,omitzero"`
	Processes   int         `json:"processes,omitzero"`
	Network     Network     `json:"network,omitzero"`
	Confinement Confinement `json:"confinement,omitzero"`
	Image       Image       `json:"image,omitzero"`
	Volumes     []Volume    `json:"volumes,omitzero"`
	// Account is made with a new identity if it is missing, before anything is given to
	// the machine's user.
	Account Account `json:"account,omitzero"`
}

// Image holds the defaults that a machine's image sets for commands.
type Image struct {
	Env     []string `json:"env,omitzero"`
	User    string   `json:"user,omitzero"`
	WorkDir string   `json:"workdir,omitzero"`
}

// AgentPath is where every guest sees the agent's program.
const AgentPath = "/.roost/agent"

// PolicyDir is where /.sprite/policy leads, in the guest's memory.
const PolicyDir = "/run/roost/policy"

// Network is the guest's side of its one interface. The gateway is also its
// name server.
type Network struct {
	Address netip.Prefix `json:"address,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	MTU     int          `json:"mtu,omitzero"`
	// Policy is the egress policy, for the guest's information. Without it, the agent
	// keeps the one that it has.
	Policy json.RawMessage `json:"policy,omitzero"`
}

// Hello is the agent's answer to Prepare.
type Hello struct {
	Capabilities []string `json:"capabilities"`
}
