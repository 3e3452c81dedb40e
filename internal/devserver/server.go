package devserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devhost/child"
	"github.com/roostvm/roost/internal/process"
)

const patience = 3 * time.Minute

// Options describes a server.
type Options struct {
	// Isolation is "gvisor", the default, or "vm", which is emulated.
	Isolation string
	Dev       Dev
	// Interpreter gives it the code-interpreter image. The first server that asks waits for its build.
	Interpreter bool
	// Args are more flags for "roost serve". Machines sleep, and anything is kept ready or
	// spare, only if these say so.
	Args []string
	// Env is added to the server's environment.
	Env []string
	// Data is an empty directory to use, in place of a temporary one.
	Data string
	// Namespace is a network namespace to run in, and HTTP a client that reaches
	// the loopback in it.
	Namespace string
	HTTP      *http.Client
}

// Server is a running "roost serve".
type Server struct {
	URL, Token string
	Data       datadir.Dir
	Client     *client.Client
	// SSH is the address and port of SSH, unless that is off.
	SSH string
	// Program is the roost that Restart runs.
	Program string

	parts   Parts
	options Options
	process *child.Process
	// listen replaces the address in URL, for a restart.
	listen string
}

// Start runs a server on a new data directory. Call Close.
func Start(options Options) (*Server, error) {
	s, err := prepare(options)
	if err != nil {
		return nil, err
	}
	if err = s.start("127.0.0.1:0"); err == nil {
		err = s.connect()
	}
	if err != nil {
		s.Kill()
		return nil, errors.Join(err, s.parts.Remove(s.Data))
	}
	return s, nil
}

// prepare makes the data directory of a server that has yet to start.
func prepare(options Options) (*Server, error) {
	p, err := Prepare()
	if err != nil {
		return nil, err
	}
	if options.Data == "" {
		if options.Data, err = p.TempDir(); err != nil {
			return nil, err
		}
	}
	s := &Server{Program: p.Roost, parts: p, options: options}
	if s.Data, err = datadir.At(options.Data); err != nil {
		return nil, err
	}
	if err = p.Seed(s.Data); err == nil {
		err = p.seedImages(s.Data, options)
	}
	if err != nil {
		return nil, errors.Join(err, p.Remove(s.Data))
	}
	return s, nil
}

func (s *Server) start(listen string) error {
	args := []string{
		s.Program, "serve", "--config", os.DevNull, "--data", string(s.Data), "--listen", listen,
		"--accel", "tcg", "--idle", "0", "--hibernate-after", "0",
	}
	if s.options.Isolation != "" {
		args = append(args, "--isolation", s.options.Isolation)
	}
	args = inNamespace(s.options.Namespace, args)
	log, err := os.OpenFile(s.Data.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(args[0], append(args[1:], s.options.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = slices.Concat(Environ(), noStock, s.sshEnv(), s.options.Env), log, log
	if s.process, err = child.Start(cmd); err != nil {
		return err
	}
	for deadline := time.After(patience); ; {
		if running, err := process.Open(s.Data.PIDFile()); err == nil {
			return running.Close()
		}
		select {
		case <-s.process.Exited():
			return fmt.Errorf("the server ended at once:\n%s", s.Log())
		case <-deadline:
			return fmt.Errorf("the server did not start:\n%s", s.Log())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func inNamespace(namespace string, args []string) []string {
	if namespace == "" {
		return args
	}
	return append([]string{"nsenter", "--net=" + namespace}, args...)
}

func (s *Server) connect() error {
	endpoint, err := config.Local(s.Data)
	if err != nil {
		return err
	}
	s.URL, s.Token, s.SSH = endpoint.URL, endpoint.Token, s.loggedSSH()
	options := []client.Option{client.WithReconnectTimeout(patience)}
	if s.options.HTTP != nil {
		options = append(options, client.WithHTTPClient(s.options.HTTP))
	}
	s.Client, err = client.New(s.URL, s.Token, options...)
	return err
}

// Environ is this process's environment without roost's own settings and logins.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") })
	return append(env, "ROOST_CREDENTIALS="+os.DevNull)
}

// Command prepares the CLI to talk to this server.
func (s *Server) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.Program, args...)
	cmd.Env = append(Environ(), "ROOST_DATA="+string(s.Data), "ROOST_CONFIG="+os.DevNull)
	return cmd
}

// SetArgs replaces Options.Args for the next Restart.
func (s *Server) SetArgs(args ...string) { s.options.Args = args }

// PID is the server's process.
func (s *Server) PID() int { return s.process.PID() }

// Running reports whether the server has started and not ended.
func (s *Server) Running() bool {
	if s.process == nil {
		return false
	}
	select {
	case <-s.process.Exited():
		return false
	default:
		return true
	}
}

// Log returns all that the server has said.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.Data.Log()) // then it has said nothing
	return string(text)
}

// Kill is "kill -9". It does nothing to a server that has ended.
func (s *Server) Kill() { s.process.Kill() }

// Stop asks the server to end, and waits.
func (s *Server) Stop() error {
	// The second signal puts the stacks in the log.
	if status := s.process.Stop(syscall.SIGTERM, syscall.SIGQUIT, patience); !status.Success() {
		return fmt.Errorf("the server ended with %v", status)
	}
	return nil
}

// Restart kills the server if it still runs, and starts another at its address.
func (s *Server) Restart() error {
	s.Kill()
	s.Client.CloseIdleConnections()
	return s.start(cmp.Or(s.listen, strings.TrimPrefix(s.URL, "http://")))
}

// Close destroys the machines, stops the server and deletes its data. Anything
// that the server leaves on the host meanwhile is an error.
func (s *Server) Close() error {
	err := s.empty()
	if err == nil {
		err = s.Stop()
	}
	if err == nil {
		err = CheckReleased(s.Data)
	}
	if err != nil {
		err = fmt.Errorf("%w\nthe server's log:\n%s", err, s.Log())
	}
	s.Kill()
	s.Client.CloseIdleConnections()
	return errors.Join(err, s.parts.Remove(s.Data))
}

func (s *Server) empty() error {
	if !s.Running() {
		if err := s.Restart(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	machines, err := s.Client.ListMachines(ctx, client.ListOptions{})
	for _, m := range machines {
		err = errors.Join(err, s.Client.Machine(m.Name).Destroy(ctx))
	}
	if err != nil {
		return err
	}
	return s.CheckLeaks(ctx)
}
