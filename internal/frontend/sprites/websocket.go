package sprites

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/internal/fault"
)

func wantsWebSocket(r request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

func checkHandshake(r request) error {
	key, err := base64.StdEncoding.DecodeString(r.Header.Get("Sec-WebSocket-Key"))
	connection := strings.ToLower(strings.Join(r.Header.Values("Connection"), ","))
	if err != nil || len(key) != 16 || !wantsWebSocket(r) || !strings.Contains(connection, "upgrade") ||
		r.Header.Get("Sec-WebSocket-Version") != "13" || r.Method != http.MethodGet || !r.ProtoAtLeast(1, 1) {
		return fault.New(fault.Invalid, "this route needs a WebSocket handshake, of version 13")
	}
	return nil
}

// acceptSocket has answered the request if it fails.
func acceptSocket(w http.ResponseWriter, r request) (*websocket.Conn, bool) {
	// The origin check protects cookies, and the credential here is a header.
	conn, err := websocket.Accept(w, r.Request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	return conn, err == nil
}

// writeText writes a text message.
func writeText(ctx context.Context, conn *websocket.Conn, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return conn.Write(ctx, websocket.MessageText, data)
}

// discardMessages reads until the connection ends, which also answers pings.
func discardMessages(ctx context.Context, conn *websocket.Conn) {
	for {
		_, message, err := conn.Reader(ctx)
		if err == nil {
			_, err = io.Copy(io.Discard, message)
		}
		if err != nil {
			return
		}
	}
}
