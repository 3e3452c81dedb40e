package relay

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/client"
)

// Socket opens one of the API's WebSockets as the caller, for a front end whose own
// client speaks its protocol. target is a path with its query. A refusal is a *client.Error.
func (r *Relay) Socket(ctx context.Context, caller Caller, target string) (*websocket.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: r.httpClient(caller), HTTPHeader: http.Header{"Roost-Org": {caller.Principal.Org}}}
	conn, answer, err := websocket.Dial(ctx, origin+target, options) //nolint:bodyclose // Dial owns the body
	if err == nil || answer == nil || answer.StatusCode == http.StatusSwitchingProtocols {
		return conn, err
	}
	refusal := struct{ Error, Message string }{Message: "the server answered " + answer.Status}
	_ = json.NewDecoder(answer.Body).Decode(&refusal) // or else the status speaks
	return nil, &client.Error{StatusCode: answer.StatusCode, Code: refusal.Error, Message: refusal.Message}
}
