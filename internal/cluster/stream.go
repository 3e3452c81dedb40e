package cluster

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
)

const streamProtocol = "roost-stream"

// Stream is a connection between two nodes. After CloseWrite the other end reads EOF, and
// can still write.
type Stream struct {
	*tls.Conn
	reader io.Reader
}

func newStream(conn *tls.Conn, read *bufio.Reader) *Stream {
	ahead, _ := read.Peek(read.Buffered()) // which cannot fail
	return &Stream{Conn: conn, reader: io.MultiReader(bytes.NewReader(ahead), conn)}
}

func (s *Stream) Read(p []byte) (int, error) { return s.reader.Read(p) }

// Dial opens a stream to a service of a node, whose handler finds params in the request's
// query and calls Accept or Refuse. ctx bounds only the opening.
func (c *Cluster) Dial(ctx context.Context, node, service string, params url.Values) (*Stream, error) {
	if c == nil {
		return nil, errSingleHost
	}
	conn, err := c.connect(ctx, node)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.NetConn().Close() })
	stream, err := upgrade(conn, &http.Request{
		Method: http.MethodGet, URL: &url.URL{Host: node, Path: "/", RawQuery: params.Encode()},
		Header: http.Header{serviceHeader: {service}, "Connection": {"Upgrade"}, "Upgrade": {streamProtocol}},
	})
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return stream, nil
}

func upgrade(conn *tls.Conn, request *http.Request) (*Stream, error) {
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	read := bufio.NewReader(conn)
	response, err := http.ReadResponse(read, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return nil, refused(response)
	}
	return newStream(conn, read), nil
}

// Accept answers a Dial. The caller closes the stream, which may outlast the handler.
func Accept(w http.ResponseWriter) (*Stream, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+streamProtocol+"\r\n\r\n"); err != nil {
		conn.Close()
		return nil, err
	}
	return newStream(conn.(*tls.Conn), buffered.Reader), nil
}
