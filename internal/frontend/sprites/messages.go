package sprites

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// Without a terminal, the first byte of a binary message says what it carries.
const (
	frameStdin    = 0
	frameStdout   = 1
	frameStderr   = 2
	frameExit     = 3
	frameStdinEOF = 4
)

const maxSignalName = 32

// sessionInfoMessage is the first message on an exec socket.
type sessionInfoMessage struct {
	Type      string `json:"type"`
	SessionID string `json:"session_id"`
	Command   string `json:"command"`
	Created   int64  `json:"created"`
	Rows      uint16 `json:"rows"`
	Cols      uint16 `json:"cols"`
	IsOwner   bool   `json:"is_owner"`
	TTY       bool   `json:"tty"`

	StartedAt   time.Time `json:"started_at"`
	Offset      int64     `json:"offset"`
	Dropped     int64     `json:"dropped"`
	InputOffset int64     `json:"input_offset"`
	InputClosed bool      `json:"input_closed"`
	InputWindow int       `json:"input_window"`

	Written      int64           `json:"written"`
	Exited       bool            `json:"exited,omitempty"`
	NoInput      bool            `json:"no_input,omitempty"`
	LogFiles     commandLogFiles `json:"log_files,omitzero"`
	StderrOffset int64           `json:"stderr_offset,omitempty"`
}

type commandLogFiles struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

func newSessionInfoMessage(info wire.Attached, owner bool) sessionInfoMessage {
	m := sessionInfoMessage{
		Type:        "session_info",
		SessionID:   info.ID,
		Command:     strings.Join(info.Command, " "),
		Created:     info.Created.Unix(),
		Rows:        info.Rows,
		Cols:        info.Cols,
		IsOwner:     owner,
		TTY:         info.TTY,
		StartedAt:   guestTime(info.Created),
		Offset:      info.Offset,
		Dropped:     info.Dropped,
		InputOffset: info.InputOffset,
		InputClosed: info.InputClosed,
		InputWindow: wire.InputWindow,
		Written:     info.OutputBytes,
		Exited:      info.Exited,
		NoInput:     info.NoInput,
	}
	if info.Logged {
		m.LogFiles = commandLogFiles{wire.CommandLog(info.SessionInfo, wire.KindStdout), wire.CommandLog(info.SessionInfo, wire.KindStderr)}
		m.StderrOffset = info.StderrOffset
	}
	return m
}

type exitMessage struct {
	Type     string `json:"type"`
	ExitCode int    `json:"exit_code"`
	Code     int    `json:"code"` // where early versions of the Elixir SDK look
	TimedOut bool   `json:"timed_out,omitempty"`
}

func newExitMessage(event guest.Event) exitMessage {
	return exitMessage{Type: "exit", ExitCode: event.ExitCode, Code: event.ExitCode, TimedOut: event.TimedOut}
}

// errorMessage says why a command's stream ends without an exit.
type errorMessage struct {
	Type   string `json:"type"`
	Status int    `json:"status"`
	failure
}

func newErrorMessage(f failure) errorMessage {
	return errorMessage{Type: "error", Status: f.status, failure: f}
}

// noteMessage is a keepalive or an input_ack.
type noteMessage struct {
	Type   string `json:"type"`
	Offset int64  `json:"offset,omitempty"`
}

// controlMessage is any text message from a client.
type controlMessage struct {
	Type   string `json:"type"`
	Rows   uint16 `json:"rows"`
	Cols   uint16 `json:"cols"`
	Signal string `json:"signal"`
	Offset int64  `json:"offset"`
}

// parseControl gives a message that makes no sense an empty Type. Like one of an
// unknown type it is ignored, which is no reason to lose a command.
func parseControl(data []byte) controlMessage {
	var m controlMessage
	if json.Unmarshal(data, &m) != nil || m.Offset < 0 || len(m.Signal) > maxSignalName ||
		(m.Type == "resize" && (m.Rows == 0 || m.Cols == 0)) || (m.Type == "signal" && m.Signal == "") {
		return controlMessage{}
	}
	return m
}
