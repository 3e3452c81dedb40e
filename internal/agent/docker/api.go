package docker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	// queryPatience is within the time that the host waits before a pause.
	queryPatience  = 3 * time.Second
	maxAnswerBytes = 16 << 20
)

func (d *daemon) dial() (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: d.socket, Net: "unix"})
}

// get returns a whole response. HTTP/1.0 has no chunks, and spares the agent net/http.
func (d *daemon) get(path string, deadline time.Time) ([]byte, error) {
	conn, err := d.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline) // fails only if it is closed
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: docker\r\n\r\n", path); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, maxAnswerBytes))
}

// answers waits for a daemon that has opened its socket and still loads its containers.
func (d *daemon) answers() bool {
	response, _ := d.get("/_ping", time.Time{}) // any answer will do
	return len(response) > 0
}

// list returns the items at one of the API's paths.
func list[T any](d *daemon, path string) (items []T, err error) {
	response, err := d.get(path, time.Now().Add(queryPatience))
	if err != nil {
		return nil, err
	}
	_, body, _ := bytes.Cut(response, []byte("\r\n\r\n"))
	err = json.Unmarshal(body, &items) // a refusal is an object, and so fails here
	return items, err
}
