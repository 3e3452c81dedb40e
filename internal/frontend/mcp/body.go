package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

const (
	maxBody = 8 << 20
	// maxBatch bounds the messages in one request, which the SDK would all run at once.
	maxBatch = 16
	// transferLimit bounds the time for a request's body, and for the end of its answer.
	transferLimit = 2 * time.Minute
)

// readBody returns a body that is bounded in size, time and messages, and adds it to l.
func readBody(w http.ResponseWriter, r *http.Request, l *load) (io.ReadCloser, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(transferLimit)) // these fail only if it is closed already
	_ = control.SetWriteDeadline(time.Now().Add(callLimit + 2*transferLimit))
	if err := l.add(1); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(&meter{Reader: http.MaxBytesReader(w, r.Body, maxBody), load: l})
	if fault.KindOf(err) == fault.OverLimit {
		return nil, err
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, fault.New(fault.TooLarge, "a request can have %d bytes; write a larger file in parts, and join them with exec", maxBody)
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "the request's body did not arrive whole; send it again")
	}
	_ = control.SetReadDeadline(time.Time{}) // or it would end a call that waits
	messages := countMessages(body)
	if messages > maxBatch {
		return nil, fault.New(fault.TooLarge, "a batch can have %d messages; send the others in further requests", maxBatch)
	}
	return io.NopCloser(bytes.NewReader(body)), l.add(messages - 1)
}

// countMessages counts from 1 to one more than maxBatch.
func countMessages(body []byte) int {
	messages := json.NewDecoder(bytes.NewReader(body))
	if start, _ := messages.Token(); start != json.Delim('[') {
		return 1
	}
	n := 1
	for n <= maxBatch && messages.Decode(new(json.RawMessage)) == nil && messages.More() {
		n++
	}
	return n
}
