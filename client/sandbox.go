package client

import "time"

// OnTimeout is what a sandbox's timeout does to it.
type OnTimeout string

// A kill destroys the machine, with its disk.
const (
	KillOnTimeout  OnTimeout = "kill"
	PauseOnTimeout OnTimeout = "pause"
)

// SandboxInfo is what a machine that was made through E2B's API has beyond others.
type SandboxInfo struct {
	// ID is what E2B's SDKs know it by.
	ID       string `json:"id"`
	Template string `json:"template"`
	// Paused is meant as E2B means it: the sandbox has no Deadline, and use wakes it only
	// with AutoResume. [Machine.Wake] always does.
	Paused     bool              `json:"paused"`
	Deadline   time.Time         `json:"deadline,omitzero"`
	OnTimeout  OnTimeout         `json:"on_timeout"`
	AutoResume bool              `json:"auto_resume"`
	Metadata   map[string]string `json:"metadata,omitempty"`
}
