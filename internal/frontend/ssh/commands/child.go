package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
)

// childName is a child's argv[0].
const childName = "roost-over-ssh"

// A child's descriptors after the standard ones.
const (
	controlFD = 3
	ordersFD  = 4
)

// reconnectTimeout is only for a command that was cut off to learn why.
const reconnectTimeout = 2 * time.Second

// Program runs a command line, and returns its exit status. connect returns a client in
// an organization, or with "" in the key's own.
type Program func(line string, connect func(org string) (*client.Client, error)) int

// TakeOver returns at once unless a Runner has started this process. Then it confines
// the process, runs program and exits. Call it first in main.
func TakeOver(program Program) {
	if len(os.Args) != 1 || os.Args[0] != childName {
		return
	}
	var o order
	orders := os.NewFile(ordersFD, "orders")
	control, err := connOf(controlFD)
	if err == nil {
		err = confine()
	}
	if err == nil {
		err = json.NewDecoder(orders).Decode(&o)
	}
	if err == nil && o.Term != "" {
		_ = os.Setenv("TERM", o.Term) // one with a NUL is left out
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "roost: the command was not run, since the server could not confine it:", err)
		os.Exit(statusFailed)
	}
	// The kernel forgets a signal for the parent's death when the user changes.
	go func() {
		_, _ = io.Copy(io.Discard, orders)
		os.Exit(statusFailed)
	}()
	os.Exit(program(string(o.Line), (&server{control: control}).connect))
}

// server is the child's side of its door.
type server struct {
	once   sync.Once
	client *client.Client
	err    error

	mu      sync.Mutex // makes an ask and its answer one step
	control *net.UnixConn
}

func (s *server) connect(org string) (*client.Client, error) {
	s.once.Do(func() {
		var a answer
		if a, _, s.err = s.ask(ask{Org: []byte(org[:min(len(org), 100)])}); s.err != nil {
			return
		}
		if a.Notice != "" {
			fmt.Fprintln(os.Stderr, "roost:", a.Notice)
		}
		transport := &http.Transport{DialContext: s.dial, DisableCompression: true, IdleConnTimeout: time.Minute}
		s.client, s.err = client.New("http://roost", "", client.WithHTTPClient(&http.Client{Transport: transport}), client.WithReconnectTimeout(reconnectTimeout))
	})
	return s.client, s.err
}

func (s *server) dial(context.Context, string, string) (net.Conn, error) {
	_, rights, err := s.ask(ask{})
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("the server sent no connection"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	conn, err := connOf(fds[0])
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (s *server) ask(question ask) (a answer, rights []byte, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := json.NewEncoder(s.control).Encode(question); err != nil {
		return a, nil, err
	}
	text, rights := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := s.control.ReadMsgUnix(text, rights)
	if err == nil {
		err = json.Unmarshal(text[:n], &a)
	}
	if err == nil && a.Error != "" {
		err = errors.New(a.Error)
	}
	return a, rights[:rightsLen], err
}
