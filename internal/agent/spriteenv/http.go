package spriteenv

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

var errCutShort = errors.New("the answer was cut short, because the machine was copied or its server restarted; the request may have taken effect")

// escape makes s fit for a segment of a path or a value in a query.
func escape(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

// withQuery adds to path those of the key and value pairs that have a value.
func withQuery(path string, pairs ...string) string {
	for separator := "?"; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != "" {
			path, separator = path+separator+pairs[0]+"="+escape(pairs[1]), "&"
		}
	}
	return path
}

// call sends a request and prints the answer. A nil body is none.
func (e Env) call(method, path string, body any) error {
	var content []byte
	if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: e.Socket, Net: "unix"})
	if err != nil {
		return fmt.Errorf("%w; this works only in a roost machine, whose restart brings the socket back", err)
	}
	defer conn.Close()
	// HTTP/1.0 has no chunks: the body is all that follows the header. A refusal can
	// come before the request is written, so a failure to write is not the last word.
	_, _ = fmt.Fprintf(conn, "%s %s HTTP/1.0\r\nHost: sprite\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		method, path, len(content), content)
	answer := bufio.NewReader(conn)
	status, isStream, err := readHeader(answer)
	switch {
	case err != nil:
		return errCutShort
	case status >= 300:
		return refusal(status, answer)
	case isStream:
		return e.printStream(answer, method != "GET")
	}
	text, err := io.ReadAll(answer)
	if err != nil || len(text) > 0 && !json.Valid(text) {
		return errCutShort
	}
	_, err = e.Stdout.Write(text)
	return err
}

func readHeader(r *bufio.Reader) (status int, isStream bool, _ error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return 0, false, err
	}
	_, rest, _ := strings.Cut(line, " ")
	status, err = strconv.Atoi(rest[:min(3, len(rest))])
	for err == nil && line != "\r\n" {
		line, err = r.ReadString('\n')
		isStream = isStream || strings.HasPrefix(line, "Content-Type: application/x-ndjson")
	}
	return status, isStream, err
}

func refusal(status int, body io.Reader) error {
	var failure struct {
		Message string `json:"message"`
	}
	if json.NewDecoder(body).Decode(&failure) != nil || failure.Message == "" {
		return fmt.Errorf("the server answered with status %d", status)
	}
	return errors.New(failure.Message)
}

// printStream prints events as they come. A whole stream ends with "complete". If it
// is of the command's own work, it can also say that this failed.
func (e Env) printStream(r *bufio.Reader, ownWork bool) error {
	failure := errCutShort
	for {
		line, err := r.ReadBytes('\n')
		if err != nil {
			return failure
		}
		if _, err := e.Stdout.Write(line); err != nil {
			return err
		}
		var event struct {
			Type     string `json:"type"`
			Data     string `json:"data"`
			ExitCode int    `json:"exit_code"`
		}
		_ = json.Unmarshal(line, &event) // then it is of no type
		switch {
		case ownWork && event.Type == "error":
			failure = errors.New(strings.TrimSpace(event.Data))
		case ownWork && event.Type == "exit" && event.ExitCode != 0:
			failure = fmt.Errorf("the service ended with status %d; it will be started again until it is stopped or deleted", event.ExitCode)
		case event.Type == "complete" && errors.Is(failure, errCutShort):
			failure = nil
		}
	}
}
