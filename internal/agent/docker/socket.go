package docker

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxClients bounds the accepted connections. More wait in the kernel.
	maxClients  = 1024
	acceptRetry = 100 * time.Millisecond
	// refusalPatience is how long a client gets to take a refusal.
	refusalPatience = 10 * time.Second
	// ownerLook is the time between looks at a dockerd that was started by hand.
	ownerLook = time.Second
)

// listen replaces the listener that had the path before, if any.
func (s *Supervisor) listen() error {
	path := s.path(socketPath)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	if old := s.listener.Swap(listener); old != nil {
		old.Close()
	}
	s.admitUsers()
	go serve(maxClients, func() (func(), error) {
		conn, err := listener.AcceptUnix()
		return func() { s.attend(conn) }, err
	})
	return nil
}

// admitUsers gives the socket to the user, whose running shells would not have a
// group that came with Docker, and to that group.
func (s *Supervisor) admitUsers() {
	gid := 0
	groups, _ := readFile(s.path("/etc/group")) // then there is no such group
	for line := range strings.Lines(string(groups)) {
		if row := strings.Split(line, ":"); len(row) > 2 && row[0] == "docker" {
			gid, _ = strconv.Atoi(row[2])
		}
	}
	path := s.path(socketPath)
	if err := errors.Join(os.Lchown(path, int(s.config.User().UID), gid), os.Chmod(path, 0o660)); err != nil {
		log.Printf("open Docker's socket to the user: %v", err)
	}
}

// keepSocket takes the path back after another daemon has had it. Such a daemon
// deletes ours as it starts, and its own as it ends.
func (s *Supervisor) keepSocket() {
	path := s.path(socketPath)
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		log.Printf("watch Docker's socket: %v", err)
		return
	}
	deletions := os.NewFile(uintptr(fd), "inotify")
	defer deletions.Close()
	_, err = unix.InotifyAddWatch(fd, filepath.Dir(path), unix.IN_DELETE|unix.IN_MOVED_FROM)
	for events := make([]byte, 1024); err == nil && !s.closed.Load(); {
		var n int
		if n, err = deletions.Read(events); !strings.Contains(string(events[:max(n, 0)]), filepath.Base(path)+"\x00") {
			continue
		}
		time.Sleep(ownerLook) // whoever deleted it may be about to listen
		for s.otherDaemonRuns() {
			time.Sleep(ownerLook)
		}
		if s.abandoned(path) {
			if err := s.listen(); err != nil {
				log.Printf("listen on Docker's socket: %v", err)
			}
		}
	}
}

func (s *Supervisor) otherDaemonRuns() bool {
	s.turn.Lock()
	defer s.turn.Unlock()
	return !s.daemon.alive() && s.runningDaemon() != 0
}

// abandoned reports whether the path is free, after removing a socket that a daemon
// left when it was killed.
func (s *Supervisor) abandoned(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return errors.Is(err, fs.ErrNotExist)
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, unix.ECONNREFUSED) && os.Remove(path) == nil
}

// serve runs the jobs that next returns, so many at a time, until its socket is closed.
func serve(most int, next func() (job func(), err error)) {
	slots := make(chan struct{}, most)
	for {
		slots <- struct{}{}
		job, err := next()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, say
			<-slots
			time.Sleep(acceptRetry)
			continue
		}
		go func() {
			defer func() { <-slots }()
			job()
		}()
	}
}

// attend starts no daemon for a client that only looks whether the socket is there.
func (s *Supervisor) attend(client *net.UnixConn) {
	defer client.Close()
	first := make([]byte, 1)
	if _, err := client.Read(first); err != nil {
		return
	}
	s.clients.Add(1)
	defer s.clients.Add(-1)
	conn, err := s.connect()
	if err != nil {
		refuse(client, first[0] == 'H', err)
		return
	}
	defer conn.Close()
	if _, err := conn.Write(first); err == nil {
		wire.Splice(client, conn)
	}
}

// connect waits out a daemon that has closed its socket and is about to end.
func (s *Supervisor) connect() (*net.UnixConn, error) {
	const endPatience = 30 * time.Second
	for again := true; ; again = false {
		d, err := s.readyDaemon(0)
		if err != nil {
			return nil, err
		}
		conn, err := d.dial()
		if err == nil || !again {
			return conn, err
		}
		select {
		case <-d.ended:
		case <-time.After(endPatience):
		}
	}
}

// refuse answers a request as the daemon would report an error.
func refuse(client *net.UnixConn, head bool, cause error) {
	_ = client.SetDeadline(time.Now().Add(refusalPatience)) // the client may be gone, here and below
	for lines := bufio.NewScanner(client); lines.Scan(); {
		if lines.Text() == "" {
			break // the end of the headers
		}
	}
	body, _ := json.Marshal(struct {
		Message string `json:"message"`
	}{cause.Error()})
	response := fmt.Appendf(nil, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n", len(body))
	if !head {
		response = append(response, body...)
	}
	_, _ = client.Write(response)
	_ = client.CloseWrite()
	_, _ = io.Copy(io.Discard, client) // a client that is cut off in an upload reports only that
}
