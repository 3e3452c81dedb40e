package console

import (
	"net/http"

	"github.com/coder/websocket"
)

// accept answers a WebSocket that the script's openSocket has asked for. If it
// returns nil, it has answered with the reason.
func accept(w http.ResponseWriter, r request) *websocket.Conn {
	conn, _ := websocket.Accept(w, r.Request, &websocket.AcceptOptions{Subprotocols: []string{socketProtocol}})
	return conn
}
