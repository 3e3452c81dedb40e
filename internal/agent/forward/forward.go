// Package forward holds the sockets at which the guest's programs reach a client outside.
package forward

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// PrivateDir has the sockets whose path the agent chooses. It is in memory.
	PrivateDir = "/run/roost/ssh"
	// acceptPause is for a guest that is out of descriptors or memory.
	acceptPause = 100 * time.Millisecond
)

var errClosed = errno.New(unix.EBADF, "the listener has been closed")

// Table holds the open listeners.
type Table struct {
	// Dir stands for PrivateDir.
	Dir string

	mu     sync.Mutex
	lastID uint64
	open   map[uint64]*listener
}

type listener struct {
	net.Listener
	// unlink removes a Unix socket's file. It may be nil.
	unlink  func()
	closing sync.Once
}

// Listen listens as the user. Call Close with the result's ID.
func (t *Table) Listen(user account.User, at wire.Socket) (wire.Listening, error) {
	var l *listener
	err := user.Check()
	switch {
	case err != nil:
	case at.Private:
		at.Path = filepath.Join(t.Dir, "agent."+strings.ToLower(rand.Text()))
		l, err = listenPrivately(user, at.Path)
	case at.Path != "":
		at.Path = fromHome(user, at.Path)
		l, err = listenUnix(user, at.Path)
	default:
		if l, err = listenTCP(user, at); err == nil {
			at.Port = l.Addr().(*net.TCPAddr).Port
		}
	}
	if err != nil {
		return wire.Listening{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastID++; t.open == nil {
		t.open = map[uint64]*listener{}
	}
	t.open[t.lastID] = l
	return wire.Listening{ID: t.lastID, Socket: at}, nil
}

func listenTCP(user account.User, at wire.Socket) (*listener, error) {
	// A name would be looked up on another thread, which is root's.
	ip, err := netip.ParseAddr(at.Host)
	if err != nil {
		return nil, errno.New(unix.EINVAL, "%.80q is not an address to listen at; give localhost, * or an IP address", at.Host)
	}
	network := "tcp6"
	if ip.Is4() {
		network = "tcp4"
	}
	l := &listener{}
	return l, user.Do(func() (err error) {
		l.Listener, err = net.Listen(network, net.JoinHostPort(at.Host, strconv.Itoa(at.Port)))
		return err
	})
}

// listenPrivately makes the socket in a directory of root's, where the user can put no
// link in its place.
func listenPrivately(user account.User, path string) (*listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o711); err != nil {
		return nil, err
	}
	l, err := listenUnix(account.User{}, path)
	if err != nil {
		return nil, err
	}
	if err := os.Lchown(path, int(user.UID), int(user.GID)); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// listenUnix makes a socket for its user alone. Until the chmod, the umask keeps others out.
func listenUnix(user account.User, path string) (*listener, error) {
	var (
		socket *net.UnixListener
		made   fs.FileInfo
	)
	err := user.Do(func() (err error) {
		removeIfStale(path)
		if socket, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
			return err
		}
		if err = os.Chmod(path, 0o600); err == nil {
			made, err = os.Lstat(path)
		}
		if err != nil {
			socket.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	socket.SetUnlinkOnClose(false) // which would be as root, and whatever the path is by then
	return &listener{Listener: socket, unlink: func() {
		_ = user.Do(func() error { // a file that stays is stale to the next listener
			if now, err := os.Lstat(path); err != nil || !os.SameFile(made, now) {
				return err
			}
			return os.Remove(path)
		})
	}}, nil
}

// removeIfStale removes a socket at which nobody listens, as a crash or a copy of the
// disk leaves it.
func removeIfStale(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSocket == 0 {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		os.Remove(path)
	}
}

func fromHome(user account.User, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join("/", user.Home, strings.TrimPrefix(path, "~/"))
}

// Dial connects to a Unix socket as the user.
func Dial(user account.User, path string) (conn *net.UnixConn, _ error) {
	if err := user.Check(); err != nil {
		return nil, err
	}
	err := user.Do(func() (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: fromHome(user, path)})
		return err
	})
	return conn, err
}

// Take waits for a listener's next connection, and says where that comes from.
func (t *Table) Take(id uint64) (wire.Duplex, wire.Socket, error) {
	for l := t.find(id); l != nil; {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		var from wire.Socket
		if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
			from = wire.Socket{Host: peer.IP.String(), Port: peer.Port}
		}
		return conn.(wire.Duplex), from, nil
	}
	return nil, wire.Socket{}, errClosed
}

// Close ends a listener, and returns once its address is free. It may be repeated.
func (t *Table) Close(id uint64) {
	if l := t.find(id); l != nil {
		l.close()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, id)
}

// RefuseAll stops every listener at once. It leaves their files to Close, since a
// filesystem may be slow.
func (t *Table) RefuseAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.open {
		l.Close()
	}
}

func (t *Table) find(id uint64) *listener {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[id]
}

func (l *listener) close() {
	l.closing.Do(func() {
		if l.unlink != nil {
			l.unlink()
		}
		l.Close()
	})
}
