package mcpbridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/roostvm/roost/client"
)

const (
	maxAnswer   = 64 << 20
	retryPeriod = 200 * time.Millisecond
	// silenceLimit is several of the server's keepalive periods.
	silenceLimit = 2 * time.Minute
)

var errCut = errors.New("the connection to the server broke before its answer, so the call may or may not have taken effect; " +
	"look before you repeat it (exec_list finds a command)")

func newHTTPClient() *http.Client {
	return &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		// The server never redirects, and following one would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// exchange sends a message, and gives deliver each one that comes back.
func (b *Bridge) exchange(ctx context.Context, m message, line []byte, deliver func([]byte)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(silenceLimit, cancel)
	defer silence.Stop()
	resp, err := b.post(ctx, m, line)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusMultipleChoices {
		b.mu.Lock()
		b.reached = true
		b.mu.Unlock()
	}
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return readEvents(resp.Body, func() { silence.Reset(silenceLimit) }, deliver)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return errCut
	}
	var plain struct{ JSONRPC, Message string }
	_ = json.Unmarshal(body, &plain) // what is not JSON leaves both empty
	switch answer, _ := parse(body); {
	case plain.JSONRPC != "" && answer.ID != nil && string(answer.ID) != "null":
		deliver(body)
		return nil
	case resp.StatusCode == http.StatusAccepted:
		return nil
	case resp.StatusCode == http.StatusNotFound:
		return errors.New("the server has no MCP; upgrade it, or check its URL")
	case plain.Message != "":
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain"), plain.JSONRPC != "":
		plain.Message = fmt.Sprintf("the server answered %s: %.300s", resp.Status, bytes.TrimSpace(body))
	}
	return &client.Error{StatusCode: resp.StatusCode, Message: cmp.Or(plain.Message, "the server answered "+resp.Status+", which is not MCP")}
}

// post tries again only if no connection was made, so nothing is ever done twice.
func (b *Bridge) post(ctx context.Context, m message, line []byte) (*http.Response, error) {
	for giveUp := time.Now().Add(b.Patience); ; {
		server, err := b.Find()
		if err != nil {
			return nil, err
		}
		var connected atomic.Bool
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
		req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodPost, server.URL+"/mcp", bytes.NewReader(line))
		if err != nil {
			return nil, err
		}
		b.setHeader(req.Header, server, m)
		resp, err := b.http.Do(req)
		op, _ := errors.AsType[*net.OpError](err)
		switch {
		case err == nil:
			return resp, nil
		case connected.Load():
			return nil, fmt.Errorf("%w: %w", errCut, err)
		case op == nil || op.Op != "dial": // as with a bad certificate
			return nil, err
		case !b.Reached() || time.Now().After(giveUp):
			return nil, fmt.Errorf("%w at %s: %w", client.ErrUnreachable, server.URL, op.Err)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryPeriod):
		}
	}
}

// setHeader repeats what the protocol wants of a message in the header.
func (b *Bridge) setHeader(h http.Header, server Server, m message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, value := range map[string]string{
		"Content-Type":         "application/json",
		"Accept":               "application/json, text/event-stream",
		"Authorization":        "Bearer " + strings.TrimSpace(server.Token),
		"Roost-Org":            server.Org,
		"Mcp-Protocol-Version": cmp.Or(m.Params.Meta.Version, b.version),
		"Mcp-Method":           m.Method,
		"Mcp-Name":             m.Params.Name,
	} {
		if value != "" && !strings.ContainsFunc(value, unicode.IsControl) { // the server says what is wrong with such a one
			h.Set(name, value)
		}
	}
}

// readEvents reads server-sent events, and calls alive at each line.
func readEvents(stream io.Reader, alive func(), deliver func([]byte)) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxAnswer)
	var data []byte
	for lines.Scan() && len(data) < maxAnswer {
		alive()
		if piece, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			data = append(append(data, piece...), '\n')
		} else if len(lines.Bytes()) == 0 {
			if json.Valid(data) {
				deliver(data)
			}
			data = nil
		}
	}
	if lines.Err() != nil {
		return errCut
	}
	return nil
}
