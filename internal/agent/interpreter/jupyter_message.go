package interpreter

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/agent/interpreter/zmtp"
	"github.com/roostvm/roost/internal/wire"
)

// delimiter comes before a message's signature, header, parent's header, metadata and content.
const delimiter = "<IDS|MSG>"

type header struct {
	// ID is SERIAL-N in our messages. The serial number is a cell's, or 0.
	ID      string `json:"msg_id"`
	Type    string `json:"msg_type"`
	Session string `json:"session"`
	User    string `json:"username"`
	Date    string `json:"date"`
	Version string `json:"version"`
}

// message is what a kernel has sent.
type message struct {
	kind string
	// answers says that it follows from one of our messages, which had that serial number.
	answers bool
	serial  int
	content []byte
	// tooLong says that the content was skipped.
	tooLong bool
}

func (j *jupyter) send(conn *zmtp.Conn, kind string, serial int, metadata, content any) error {
	head := header{
		ID: fmt.Sprintf("%d-%d", serial, j.sent.Add(1)), Type: kind, Session: "roost", User: "roost",
		Date: time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), Version: "5.3",
	}
	frames := [][]byte{[]byte(delimiter), nil}
	mac := hmac.New(sha256.New, []byte(j.key))
	for _, part := range []any{head, struct{}{}, metadata, content} {
		frame, err := json.Marshal(part)
		if err != nil {
			return err
		}
		mac.Write(frame)
		frames = append(frames, frame)
	}
	frames[1] = hex.AppendEncode(nil, mac.Sum(nil))
	return conn.Send(frames...)
}

// receive handles messages until the connection ends. It skips what it cannot read.
func receive(conn *zmtp.Conn, handle func(message)) error {
	for {
		frames, err := conn.Receive(wire.MaxCellEvent)
		tooLong := errors.Is(err, zmtp.ErrTooLong)
		if err != nil && !tooLong {
			return err
		}
		if m, ok := parseMessage(frames, tooLong); ok {
			handle(m)
		}
	}
}

func parseMessage(frames [][]byte, cut bool) (m message, ok bool) {
	start := slices.IndexFunc(frames, func(frame []byte) bool { return string(frame) == delimiter })
	var head, parent header
	if start < 0 || len(frames) < start+4 || json.Unmarshal(frames[start+2], &head) != nil {
		return m, false
	}
	_ = json.Unmarshal(frames[start+3], &parent) // kernels differ in how they write none
	serial, _, _ := strings.Cut(parent.ID, "-")
	m.kind, m.answers = head.Type, parent.ID != ""
	m.serial, _ = strconv.Atoi(serial) // 0 is no cell's
	if len(frames) > start+5 {
		m.content = frames[start+5]
		return m, true
	}
	m.tooLong = cut
	return m, cut
}
