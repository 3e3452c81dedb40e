// Package mcpbridge carries MCP between a client's standard streams and a server's
// /mcp. It knows no tool, so a client sees those of the server, whatever its version.
package mcpbridge

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// Codes of JSON-RPC errors.
const (
	codeParse    = -32700
	codeInternal = -32603
)

// Server is where messages go.
type Server struct{ URL, Token, Org string }

// Bridge sends each message in a request of its own, so it has no session to lose.
type Bridge struct {
	// Find is asked before each request, since a server may come back at another address
	// and a new login brings a new token.
	Find func() (Server, error)
	// Explain words a failure for the user. It matches the errors of the client package.
	Explain func(error) string
	// Patience is how long a message waits for a server that has answered before.
	Patience time.Duration
	// Log gets a line for each failure.
	Log io.Writer

	http *http.Client

	writing sync.Mutex
	out     io.Writer

	mu      sync.Mutex
	version string // of the protocol, as "initialize" settled it
	reached bool
	pending map[*message]context.CancelFunc
}

// message is what the bridge must know of a JSON-RPC message.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name      string          `json:"name"`
		RequestID json.RawMessage `json:"requestId"`
		Meta      struct {
			Version string `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`
	Result struct {
		Version string `json:"protocolVersion"`
	} `json:"result"`
	Error json.RawMessage `json:"error"`
}

// parse leaves a field of an unexpected type for the other end to judge.
func parse(data []byte) (m message, ok bool) {
	err := json.Unmarshal(data, &m)
	_, unexpected := errors.AsType[*json.UnmarshalTypeError](err)
	return m, err == nil || unexpected
}

// Run serves until in has ended and every request has its answer.
func (b *Bridge) Run(ctx context.Context, in io.Reader, out io.Writer) error {
	b.out, b.pending, b.http = out, map[*message]context.CancelFunc{}, newHTTPClient()
	defer b.http.CloseIdleConnections()
	var requests sync.WaitGroup
	defer requests.Wait()
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadBytes('\n')
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) // as PowerShell starts a pipe
		switch m, ok := parse(line); {
		case len(line) == 0:
		case !ok:
			b.fail(json.RawMessage("null"), codeParse, "each line of input must be one JSON-RPC message, in UTF-8")
		case m.Method == "notifications/cancelled":
			b.cancel(m.Params.RequestID) // hanging up is how a server without sessions hears of it
		case m.Method == "initialize": // what follows needs its answer
			b.carry(ctx, m, line)
		default:
			ctx, forget := b.remember(ctx, &m)
			requests.Go(func() {
				defer forget()
				b.carry(ctx, m, line)
			})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the client's messages: %w", err)
		}
	}
}

// Reached reports whether the server has ever taken a message.
func (b *Bridge) Reached() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reached
}

// remember does not go by id, which a client may use again as soon as it has the answer.
func (b *Bridge) remember(ctx context.Context, m *message) (_ context.Context, forget func()) {
	ctx, cancel := context.WithCancel(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending[m] = cancel
	return ctx, func() {
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.pending, m)
	}
}

func (b *Bridge) cancel(id json.RawMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for m, cancel := range b.pending {
		if bytes.Equal(m.ID, id) {
			cancel()
		}
	}
}

// carry sees to it that a request gets an answer, unless it is cancelled.
func (b *Bridge) carry(ctx context.Context, m message, line []byte) {
	owed := m.ID != nil && m.Method != ""
	err := b.exchange(ctx, m, line, func(data []byte) {
		answer, _ := parse(data)
		if answer.Method == "" {
			owed = false
		}
		if m.Method == "initialize" {
			b.mu.Lock()
			b.version = answer.Result.Version
			b.mu.Unlock()
		}
		b.write(data)
	})
	switch {
	case ctx.Err() != nil:
	case owed && err == nil:
		b.fail(m.ID, codeInternal, b.Explain(errCut))
	case owed:
		b.fail(m.ID, codeInternal, b.Explain(err))
	case err != nil:
		b.log(b.Explain(err))
	}
}

func (b *Bridge) fail(id json.RawMessage, code int, text string) {
	b.log(text)
	quoted, _ := json.Marshal("roost: " + text) // a string always encodes
	b.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, quoted))
}

func (b *Bridge) log(text string) {
	b.writing.Lock()
	defer b.writing.Unlock()
	fmt.Fprintln(b.Log, "roost:", text)
}

// write takes valid JSON, and puts it on one line.
func (b *Bridge) write(data []byte) {
	var line bytes.Buffer
	_ = json.Compact(&line, data)
	line.WriteByte('\n')
	b.writing.Lock()
	defer b.writing.Unlock()
	_, _ = b.out.Write(line.Bytes()) // a client that is gone ends the input too
}
