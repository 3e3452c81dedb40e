package sniff

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

type outcome struct {
	names   []Name
	cleared []byte
	err     error
}

// feed gives a scanner a stream in pieces of one size, from memory that is used again.
func feed(s *Scanner, stream []byte, size int) (o outcome) {
	space := make([]byte, size)
	for piece := range slices.Chunk(stream, size) {
		cleared, names, err := s.Feed(space[:copy(space, piece)])
		o = outcome{append(o.names, names...), append(o.cleared, cleared...), err}
		if err != nil {
			break
		}
	}
	return o
}

// String lists the names, with a * after a hidden one and a ! for an error.
func (o outcome) String() string {
	var words []string
	for _, name := range o.names {
		if words = append(words, fmt.Sprintf("%q", name.Host)); name.Hidden {
			words = append(words, "*")
		}
	}
	if o.err != nil {
		words = append(words, "!")
	}
	return strings.ReplaceAll(strings.Join(words, " "), `"`, "'")
}

// wire is a connection that reads from one place and writes to another.
type wire struct {
	net.Conn
	io.Reader
	io.Writer
}

func (w wire) Read(p []byte) (int, error)  { return w.Reader.Read(p) }
func (w wire) Write(p []byte) (int, error) { return w.Writer.Write(p) }

// hello returns the first record of Go's client.
func hello(name string) string {
	var sent bytes.Buffer
	// One curve keeps it short, for the fuzzer. Nobody answers.
	config := &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	_ = tls.Client(wire{nil, strings.NewReader(""), &sent}, config).Handshake()
	return sent.String()
}

func record(kind byte, payload string) string {
	return string([]byte{kind, 3, 1, byte(len(payload) >> 8), byte(len(payload))}) + payload
}

func fragmented(whole string, size int) (records string) {
	for piece := range slices.Chunk([]byte(whole[recordHeader:]), size) {
		records += record(recordHandshake, string(piece))
	}
	return records
}

// handMade returns a ClientHello with just these extensions.
func handMade(extensions string) string {
	body := "\x03\x03" + strings.Repeat("r", 32) + "\x00\x00\x02\x13\x01\x01\x00\x00" + string([]byte{byte(len(extensions))}) + extensions
	return record(recordHandshake, "\x01\x00\x00"+string([]byte{byte(len(body))})+body)
}

const nameA = "\x00\x00\x00\x0b\x00\x09\x00\x00\x06a.test"

// h2c returns requests, each of which is field names and values in turn.
func h2c(requests ...[]string) string {
	out := bytes.NewBufferString(clientPreface)
	var block bytes.Buffer
	framer, encoder := http2.NewFramer(out, nil), hpack.NewEncoder(&block)
	_ = framer.WriteSettings()
	for i, fields := range requests {
		block.Reset()
		for pair := range slices.Chunk(fields, 2) {
			_ = encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
		}
		id, half := uint32(2*i+1), block.Len()/2
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes()[:half], PadLength: 3, Priority: http2.PriorityParam{Weight: 9}})
		_ = framer.WriteContinuation(id, true, block.Bytes()[half:])
		_ = framer.WriteData(id, false, []byte("body"))
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, EndHeaders: true, EndStream: true})
	}
	return out.String()
}

func request(line string, fields ...string) string {
	return strings.Join(append([]string{line}, fields...), crlf) + crlf + crlf
}

var (
	getA = request("GET / HTTP/1.1", "Host: a.test")
	getB = request("GET / HTTP/1.1", "hOsT:\tb.test:8080 ")

	tlsStreams = map[string]string{
		hello("a.test"):                 "'a.test'",
		fragmented(hello("a.test"), 1):  "'a.test'",
		fragmented(hello("a.test"), 99): "'a.test'",
		hello(""):                       "''",
		handMade(nameA):                 "'a.test'",

		handMade(nameA + "\xfe\x0d\x00\x01\x00"):                                           "'a.test' *",
		handMade(nameA + "\xff\xce\x00\x01\x00"):                                           "!",
		"\x16\x04" + hello("b.test")[2:]:                                                   "'b.test'",
		"\x15\x04\x00\x00\x02\x01\x5a" + hello("b.test"):                                   "!",
		handMade(nameA + nameA):                                                            "!",
		handMade("\x00\x00\x00\x0a\x00\x08\x00\x00\x01a\x00\x00\x01b"):                     "!",
		record(21, "\x01\x00") + hello("b.test"):                                           "!",
		record(recordHandshake, "") + hello("b.test"):                                      "!",
		record(recordHandshake, hello("a.test")[5:]+hello("b.test")[5:]):                   "!",
		hello("a.test") + record(20, "\x01") + record(23, "early") + hello("b.test") + "x": "'a.test' 'b.test'",
	}

	httpStreams = map[string]string{
		getA + getB:                 "'a.test' 'b.test'",
		crlf + getA + crlf + getB:   "'a.test' 'b.test'",
		request("GET / HTTP/1.0"):   "''",
		"GET / HTTP/1.1\nHost: b\n": "!",
		" " + getB:                  "!",

		request("purge / HTTP/1.1", "Host: b.test"):                    "'b.test'",
		request("SSH-2.0-x / HTTP/1.1", "Host: b.test"):                "'b.test'",
		request("GET\t/\thttp/1.1", "Host: b.test"):                    "!",
		request("GET http://b.test/x HTTP/1.1", "Host: a.test"):        "'b.test' 'a.test'",
		request("GET http://a.test:1@b.test HTTP/1.1", "Host: a.test"): "'a.test:1@b.test' 'a.test'",
		request("GET b.test:80 HTTP/1.1", "Host: a.test"):              "!",
		request("CONNECT b.test:443 HTTP/1.1", "Host: a.test"):         "'b.test' !",
		request("GET / HTTP/1.1", "Host: a.test", "Host: b.test"):      "!",
		request("GET / HTTP/1.1", "Host: a.test", "Host : b.test"):     "!",
		request("GET / HTTP/1.1", "Host: a.test", " .b.test"):          "!",
		request("GET / HTTP/1.1", "Host: a.test", "X: \rHost: b.test"): "!",

		request("GET / HTTP/1.1", "Host: a.test", "X: "+strings.Repeat("x", maxUnit)): "!",

		post(fmt.Sprint("Content-Length: ", len(getB))) + getB + getA:                                   "'a.test' 'a.test'",
		post("Content-Length: 1") + "x" + getB:                                                          "'a.test' 'b.test'",
		post("Content-Length: +1"):                                                                      "!",
		post("Content-Length: 1", "Content-Length: 2"):                                                  "!",
		post("Content-Length: 1", "Transfer-Encoding: chunked"):                                         "!",
		post("Transfer-Encoding: gzip, chunked"):                                                        "!",
		chunked + fmt.Sprintf("%x;k=v\r\n%s\r\n0\r\nSum: 1\r\n\r\n", len(getB), getB) + getA:            "'a.test' 'a.test'",
		chunked + "1\r\nx\r\n0\r\n\r\n" + getB:                                                          "'a.test' 'b.test'",
		chunked + "1\r\nxx\r\n":                                                                         "'a.test' !",
		chunked + "1;\nx\r\n":                                                                           "'a.test' !",
		chunked + "0\r\nHost: b.test\r\n\r\n":                                                           "'a.test' !",
		post("Upgrade: websocket") + "\x81\x81abcdx":                                                    "'a.test'",
		post("Upgrade: websocket") + getB:                                                               "'a.test' 'b.test'",
		post("Upgrade: TLS/1.2") + handMade(nameA) + crlf + crlf:                                        "'a.test' !",
		post("Upgrade: h2c") + h2c([]string{":authority", "b.test"}):                                    "'a.test' 'b.test'",
		h2c([]string{":authority", "a.test:80"}, []string{":authority", "a.test:80", "host", "b.test"}): "'a.test' 'a.test' 'b.test'",
		h2c([]string{":path", "/"}):                                                                     "''",
		h2c([]string{":method", "CONNECT", ":authority", "a.test"}):                                     "'a.test' !",
	}
	chunked = post("Transfer-Encoding: chunked")
)

func post(fields ...string) string {
	return request("POST / HTTP/1.1", append(fields, "Host: a.test")...)
}

func TestNamesInAStream(t *testing.T) {
	for _, streams := range []map[string]string{tlsStreams, httpStreams} {
		for stream, want := range streams {
			for _, size := range []int{len(stream), 1 + len(stream)/1000, 7 + len(stream)/1000} {
				for _, web := range []bool{true, false} {
					got := feed(New(web), []byte(stream), size)
					if got.String() != want || got.err == nil && string(got.cleared) != stream {
						t.Errorf("%.200q in pieces of %d: got %s and %d bytes, want %s", stream, size, got, len(got.cleared), want)
					}
				}
			}
		}
	}
}

func TestNothingIsClearedBeforeItsName(t *testing.T) {
	for _, stream := range []string{getA, fragmented(hello("a.test"), 99)} {
		s := New(false)
		if got := feed(s, []byte(stream[:len(stream)-1]), 1); len(got.cleared) > 0 || len(got.names) > 0 || s.Undecided() {
			t.Errorf("%.20q: got %s and %q", stream, got, got.cleared)
		}
	}
}

func TestOtherProtocols(t *testing.T) {
	for stream, onWeb := range map[string]bool{
		"SSH-2.0-OpenSSH_10.0 Debian\r\n": true, "\x00\x00\x00\x08\x04\xd2\x16\x2f": false, "*1\r\n": false, "EHLO a.test\r\n": false, "GET key\r\n": false,
		// MySQL's and MongoDB's first messages, when they have 278 bytes
		"\x16\x01\x00\x01\x8d\xa6\xff\x19": false, "\x16\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\xd4\x07": false,
	} {
		s := New(false)
		if got := feed(s, []byte(stream), 1); string(got.cleared) != stream || !s.Done() {
			t.Errorf("%q: got %s and %q", stream, got, got.cleared)
		}
		if got := feed(New(true), []byte(stream), 1); (got.err == nil && len(got.cleared) > 0) != onWeb {
			t.Errorf("%q on a web port: got %v", stream, got.err)
		}
	}
	if s := New(false); feed(s, []byte("ping me"), 3).err != nil || !s.Undecided() {
		t.Error("a client that sends no line would wait for ever")
	}
}

func TestTheServersAnswerEndsTheWatchForASecondHello(t *testing.T) {
	for random, want := range map[string]string{string(retryRandom[:]): "'b.test'", strings.Repeat("r", 32): ""} {
		s := New(true)
		feed(s, []byte(hello("a.test")), 512)
		for _, b := range []byte(record(recordHandshake, "\x02\x00\x00\x22\x03\x03"+random)) {
			s.Hear([]byte{b})
		}
		if got := feed(s, []byte(hello("b.test")), 512); got.String() != want || !s.Done() {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// fuzz compares the scanner with a server, which reads the cleared bytes and returns
// the names that it would serve.
func fuzz(f *testing.F, seeds map[string]string, serve func(cleared []byte) []string) {
	for stream := range seeds {
		if len(stream) < 512 {
			f.Add([]byte(stream), uint8(len(stream)))
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole, pieces := feed(New(true), stream, len(stream)+1), feed(New(true), stream, int(size)+1)
		if !bytes.HasPrefix(stream, pieces.cleared) || len(stream) < maxUnit && (!slices.Equal(whole.names, pieces.names) || !bytes.Equal(whole.cleared, pieces.cleared)) {
			t.Fatalf("whole gives %s and %q, and pieces %s and %q", whole, whole.cleared, pieces, pieces.cleared)
		}
		for _, served := range serve(whole.cleared) {
			// A name with an @ or a % is refused, whatever a server would make of it.
			if !slices.ContainsFunc(whole.names, func(n Name) bool {
				return n.Host == served || strings.HasPrefix(served, n.Host+":") || strings.ContainsAny(n.Host, "@%#")
			}) {
				t.Fatalf("a server reads %q, and the scanner %s", served, whole)
			}
		}
	})
}

func FuzzTLS(f *testing.F) {
	fuzz(f, tlsStreams, func(cleared []byte) (names []string) {
		_ = tls.Server(wire{nil, bytes.NewReader(cleared), io.Discard}, &tls.Config{
			GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
				names = append(names, h.ServerName)
				return nil, errors.ErrUnsupported
			},
		}).Handshake()
		return names
	})
}

func FuzzHTTP(f *testing.F) {
	fuzz(f, httpStreams, func(cleared []byte) (names []string) {
		for reader := bufio.NewReader(bytes.NewReader(cleared)); ; {
			r, err := http.ReadRequest(reader)
			if err != nil || r.ProtoMajor != 1 {
				return names
			}
			names = append(names, r.Host)
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return names
			}
		}
	})
}
