// Package client drives a roost server: machines, commands, files and
// checkpoints.
//
//	c, err := client.New("http://127.0.0.1:7700", token)
//	...
//	_, err = c.CreateMachine(ctx, "web", client.MachineOptions{})
//	...
//	out, err := c.Machine("web").Command(ctx, "uname", "-a").Output()
//
// A call has no time limit but its context's. A request that the server refuses
// gives an [*Error], and a command that ends with a status other than 0 gives an
// [*ExitError].
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// DefaultReconnectTimeout is how long a command waits for a server that has
// gone away, unless [WithReconnectTimeout] says otherwise.
const DefaultReconnectTimeout = 30 * time.Second

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	base      string
	token     string
	org       string
	http      *http.Client
	reconnect time.Duration
}

// Option changes a default of [New].
type Option func(*Client)

// WithHTTPClient sends every request through h. A Timeout on h also cuts file
// transfers short, so prefer contexts.
func WithHTTPClient(h *http.Client) Option {
	return func(c *Client) { c.http = h }
}

// WithReconnectTimeout sets how long a command tries to resume after its
// connection breaks. With 0 it fails at once.
func WithReconnectTimeout(d time.Duration) Option {
	return func(c *Client) { c.reconnect = d }
}

// WithOrg acts in an organization other than the token's own, which only the
// server's operator can. The empty name changes nothing.
func WithOrg(org string) Option {
	return func(c *Client) { c.org = org }
}

// New returns a client of the server at serverURL. It sends no request.
func New(serverURL, token string, options ...Option) (*Client, error) {
	u, err := url.Parse(serverURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%q is not a server's URL; one looks like http://127.0.0.1:7700", serverURL)
	}
	c := &Client{
		base:      strings.TrimRight(u.String(), "/"),
		token:     strings.TrimSpace(token),
		http:      defaultHTTPClient(),
		reconnect: DefaultReconnectTimeout,
	}
	for _, option := range options {
		option(c)
	}
	return c, nil
}

func defaultHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 30 * time.Second,
			IdleConnTimeout:     time.Minute,
			MaxIdleConnsPerHost: 32,
		},
		// The API never redirects, and following one would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// URL returns the server's address.
func (c *Client) URL() string { return c.base }

// CloseIdleConnections closes the connections that are kept for reuse.
func (c *Client) CloseIdleConnections() { c.http.CloseIdleConnections() }

// ServerInfo describes a server.
type ServerInfo struct {
	Version string `json:"version"`
	// Isolation is the boundary that new machines get by default.
	Isolation       Isolation `json:"isolation"`
	IsolationReason string    `json:"isolation_reason"`
	// Accel is "kvm" or "tcg" where the server has chosen how to run VMs.
	Accel string `json:"accel,omitempty"`
	// Only the operator is told the Hardware, and in a cluster the Node that all this is about.
	Hardware Hardware `json:"hardware,omitzero"`
	Node     string   `json:"node,omitempty"`
}

// ServerInfo asks the server to describe itself.
func (c *Client) ServerInfo(ctx context.Context) (ServerInfo, error) {
	return fetch[ServerInfo](ctx, c, request{method: http.MethodGet, path: "/v1/server"})
}

// Health returns nil if the server is serving. It needs no token.
func (c *Client) Health(ctx context.Context) error {
	return c.call(ctx, request{method: http.MethodGet, path: "/healthz"})
}

// request is one call to the API. At most one of json and body is set.
type request struct {
	method string
	path   string
	query  url.Values
	json   any
	body   io.Reader
	// contentType is that of body, where the route needs it.
	contentType string
	// answerHeader, unless nil, gets the header of a successful response.
	answerHeader *http.Header
}

func (c *Client) address(path string, query url.Values) string {
	if len(query) == 0 {
		return c.base + path
	}
	return c.base + path + "?" + query.Encode()
}

func (c *Client) header() http.Header {
	h := http.Header{}
	if c.token != "" {
		h.Set("Authorization", "Bearer "+c.token)
	}
	if c.org != "" {
		h.Set("Roost-Org", c.org)
	}
	return h
}

// open sends r and returns the body of a successful response.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	header, body := c.header(), r.body
	if _, inMemory := body.(*bytes.Reader); body != nil && !inMemory {
		// The pipe keeps net/http from closing the caller's reader, and from waiting
		// past the end of ctx for a Read that is blocked.
		pr, pw := io.Pipe()
		defer pr.Close()
		defer context.AfterFunc(ctx, func() { pw.CloseWithError(ctx.Err()) })()
		go func() {
			_, err := copyInChunks(pw, r.body)
			pw.CloseWithError(err)
		}()
		body = pipedBody{pr}
	}
	if r.contentType != "" {
		header.Set("Content-Type", r.contentType)
	}
	if r.json != nil {
		encoded, err := json.Marshal(r.json)
		if err != nil {
			return nil, fmt.Errorf("encode request: %w", err)
		}
		body = bytes.NewReader(encoded)
		header.Set("Content-Type", "application/json")
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.address(r.path, r.query), body)
	if err != nil {
		return nil, err
	}
	req.Header = header
	inquest := c.inquest(ctx)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, inquest.explain(c.transportError(err))
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer resp.Body.Close()
		return nil, responseError(resp)
	}
	if r.answerHeader != nil {
		*r.answerHeader = resp.Header
	}
	return explainedBody{resp.Body, inquest}, nil
}

// uploadChunk is the most that the server passes to a machine at once. It passes on each
// chunk of a body as it comes, and each costs the machine several system calls.
const uploadChunk = 128 << 10

// copyInChunks hides the methods by which either end would choose a size of its own.
func copyInChunks(w io.Writer, r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, make([]byte, uploadChunk))
}

// pipedBody has net/http send whole chunks, and not pieces of 32 KiB.
type pipedBody struct{ *io.PipeReader }

func (b pipedBody) WriteTo(w io.Writer) (int64, error) { return copyInChunks(w, b.PipeReader) }

// transportError drops the request's URL, which can hold a command's
// environment, and marks a failure to connect.
func (c *Client) transportError(err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base, op.Err)
	}
	return fmt.Errorf("request to %s: %w", c.base, err)
}

// call sends r and discards the answer.
func (c *Client) call(ctx context.Context, r request) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

// fetch sends r and decodes the answer.
func fetch[T any](ctx context.Context, c *Client, r request) (T, error) {
	var result T
	body, err := c.open(ctx, r)
	if err != nil {
		return result, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	if err != nil {
		return result, fmt.Errorf("read the server's answer: %w", err)
	}
	return result, nil
}

// nextLine decodes a line of an answer that ends with a line of its own, so that the end
// of the body is a failure too.
func nextLine(lines *json.Decoder, into any) error {
	err := lines.Decode(into)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("read the server's answer: %w", err)
	}
	return nil
}

// complete sends r, reads the stream of JSON lines that answers it, and decodes
// the line that says the work is complete.
func complete[T any](ctx context.Context, c *Client, r request) (T, error) {
	var result T
	body, err := c.open(ctx, r)
	if err != nil {
		return result, err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var raw json.RawMessage
		var line struct{ Type, Error, Message string }
		if err := nextLine(lines, &raw); err != nil {
			return result, err
		}
		switch err := json.Unmarshal(raw, &line); {
		case err != nil:
			return result, fmt.Errorf("read the server's answer: %w", err)
		case line.Type == "error":
			return result, &Error{Code: "internal", Message: line.Error + line.Message}
		case line.Type == "complete":
			_, _ = io.Copy(io.Discard, body) // lets the connection be reused
			return result, json.Unmarshal(raw, &result)
		}
	}
}
