package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/coder/websocket"
)

// dialSocket opens a WebSocket. A refusal is an [*Error].
func (c *Client) dialSocket(ctx context.Context, path string, query url.Values) (*websocket.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header()}
	conn, resp, err := websocket.Dial(ctx, c.address(path, query), options) //nolint:bodyclose // Dial owns the body
	switch {
	case err == nil:
		return conn, nil
	case resp != nil && resp.StatusCode != http.StatusSwitchingProtocols:
		return nil, responseError(resp)
	}
	return nil, c.transportError(err)
}
