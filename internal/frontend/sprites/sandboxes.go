package sprites

import (
	"cmp"
	"time"

	"github.com/roostvm/roost/internal/machine"
)

// sandboxInfo is what a machine that was made through E2B's API has beyond others.
type sandboxInfo struct {
	ID         string            `json:"id"`
	Template   string            `json:"template"`
	Paused     bool              `json:"paused"`
	Deadline   time.Time         `json:"deadline,omitzero"`
	OnTimeout  string            `json:"on_timeout"`
	AutoResume bool              `json:"auto_resume"`
	Metadata   map[string]string `json:"metadata,omitempty"`
}

func toSandboxInfo(s *machine.Sandbox) *sandboxInfo {
	if s == nil {
		return nil
	}
	info := &sandboxInfo{
		ID: s.ID, Template: cmp.Or(s.Alias, s.Template), Paused: s.Held, OnTimeout: "kill", AutoResume: s.AutoResume, Metadata: s.Metadata,
	}
	if !s.Held {
		info.Deadline = s.Deadline
	}
	if s.PausesAtDeadline() {
		info.OnTimeout = "pause"
	}
	return info
}
