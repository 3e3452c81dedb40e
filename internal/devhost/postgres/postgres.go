// Package postgres runs a real PostgreSQL for tests and tools.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/roostvm/roost/internal/devhost/child"
)

const (
	patience = 2 * time.Minute
	// nobody is whom it runs as, since it refuses root.
	nobody = 65534
)

// Options says where a server listens. The zero value is a free port on loopback.
type Options struct {
	// Namespace is the path of a network namespace, and Host an address in it.
	Namespace, Host string
}

// Server is a PostgreSQL with a directory of its own.
type Server struct {
	options            Options
	bin, dir           string
	host, port, secret string
	process            *child.Process
}

// Start makes a server and waits until it answers. Call Close.
func Start(options Options) (_ *Server, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed; run: make servers")
	}
	s := &Server{options: options, bin: filepath.Dir(found[len(found)-1]), host: cmp.Or(options.Host, "127.0.0.1"), secret: rand.Text()}
	if s.dir, err = os.MkdirTemp("", "roost-postgres-"); err != nil {
		return nil, err
	}
	if err = s.initialize(); err == nil {
		for range 3 { // another program may take the port first
			if err = errors.Join(s.choosePort(), s.Resume()); err == nil {
				return s, nil
			}
		}
	}
	return nil, errors.Join(err, s.Close())
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) command(program string, args ...string) *exec.Cmd {
	args = append([]string{filepath.Join(s.bin, program)}, args...)
	if os.Geteuid() == 0 {
		id := strconv.Itoa(nobody)
		args = slices.Concat([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--pdeathsig", "QUIT"}, args)
	}
	if s.options.Namespace != "" {
		args = slices.Concat([]string{"nsenter", "--net=" + s.options.Namespace}, args)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.dir
	return cmd
}

func (s *Server) initialize() error {
	err := os.WriteFile(s.path("password"), []byte(s.secret), 0o600)
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(s.dir, nobody, nobody), os.Chown(s.path("password"), nobody, nobody))
	}
	if err != nil {
		return err
	}
	out, err := s.command("initdb", "--pgdata=data", "--username=roost", "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	return os.WriteFile(s.path("data/pg_hba.conf"), []byte("local all all trust\nhost all all all scram-sha-256\n"), 0o600)
}

func (s *Server) choosePort() error {
	if s.port = "5432"; s.options.Namespace != "" {
		return nil
	}
	l, err := net.Listen("tcp", net.JoinHostPort(s.host, "0"))
	if err != nil {
		return err
	}
	s.port = strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	return l.Close()
}

// Resume starts a server that has been stopped, at the same address.
func (s *Server) Resume() error {
	log, err := os.OpenFile(s.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// No test cuts the power under it, so it need not wait for the disk.
	cmd := s.command("postgres", "-D", "data", "-h", s.host, "-p", s.port, "-k", s.dir, "-N", "300", "-F", "-c", "shared_buffers=32MB")
	cmd.Stdout, cmd.Stderr = log, log
	if s.process, err = child.Start(cmd); err != nil {
		return err
	}
	for deadline := time.After(patience); s.Exec("postgres", "SELECT 1") != nil; {
		select {
		case <-s.process.Exited():
			return fmt.Errorf("PostgreSQL ended at once:\n%s", s.Log())
		case <-deadline:
			s.Crash()
			return fmt.Errorf("PostgreSQL did not start:\n%s", s.Log())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Connect opens a database through the server's socket, which works from any namespace.
func (s *Server) Connect(ctx context.Context, database string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, fmt.Sprintf("host=%s port=%s user=roost dbname=%s", s.dir, s.port, database))
}

// Exec runs statements in a database.
func (s *Server) Exec(database, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := s.Connect(ctx, database)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase makes an empty database, and returns its URL with the password.
func (s *Server) NewDatabase() (string, error) {
	name := "roost_" + strings.ToLower(rand.Text())
	address := url.URL{Scheme: "postgres", User: url.UserPassword("roost", s.secret), Host: net.JoinHostPort(s.host, s.port), Path: name}
	return address.String(), s.Exec("postgres", "CREATE DATABASE "+name)
}

// Log returns all that the server has said.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.path("log")) // then it has said nothing
	return string(text)
}

// Crash ends the server without a checkpoint, and cuts its connections.
func (s *Server) Crash() {
	if s.process != nil {
		s.process.Stop(syscall.SIGQUIT, syscall.SIGKILL, patience)
	}
}

// Close ends the server and deletes its data.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.dir)
}
