// Package interpreter runs code in kernels that keep their state. It lives in the agent, so
// that this state outlasts the server and goes into every snapshot.
//
// Python and installed kernelspecs speak Jupyter's protocol; the kernels for Node and Bash speak
// a smaller one. Every kernel's stdout and stderr are pipes to the agent, so output from any
// thread or child process arrives, and a slow reader slows the writer down.
package interpreter

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

// DefaultGrace is how long a kernel has to heed an interruption.
const DefaultGrace = 10 * time.Second

// Commands starts programs under the machine's defaults and limits.
type Commands interface {
	Spawn(cmd wire.Command, user account.User, files [3]int) (*proc.Process, error)
	User() account.User
	Dir(account.User) string
	Environment(account.User) ([]string, error)
}

// Config is what an Interpreter needs.
type Config struct {
	// Root is put before the path of the kernels' own files. In a guest it is empty.
	Root     string
	Commands Commands
	Lookup   func(user string) (account.User, error)
	// Grace is DefaultGrace if zero.
	Grace time.Duration
}

// Interpreter holds a machine's contexts.
type Interpreter struct {
	config  Config
	machine machine

	mu       sync.Mutex // after a codeContext's, if both are held
	contexts []*codeContext
	seeded   bool
}

// New returns an interpreter, which does nothing until it is asked.
func New(config Config) *Interpreter {
	if config.Grace == 0 {
		config.Grace = DefaultGrace
	}
	return &Interpreter{config: config, machine: machine{config: config}}
}

// Arrive notes that the machine's settings may have changed, and whether its identity has.
// Each kernel catches up as a part of its next cell.
func (in *Interpreter) Arrive(confinement wire.Confinement, newIdentity bool) {
	in.machine.arrive(confinement, newIdentity)
}

// Stop ends every context.
func (in *Interpreter) Stop() {
	in.mu.Lock()
	all := in.contexts
	in.contexts = nil
	in.mu.Unlock()
	var ending sync.WaitGroup
	for _, c := range all {
		ending.Go(func() { c.delete("the machine is stopping") })
	}
	ending.Wait()
}

// lock takes mu. The first time, it lists the default contexts that E2B's users expect to find,
// without starting their kernels.
func (in *Interpreter) lock() (*settings, error) {
	s, err := in.machine.settings()
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	if !in.seeded {
		in.seeded = true
		for _, name := range []string{python, javascript} {
			_, _ = in.addLocked(s, name, "", true) // the machine may lack it
		}
	}
	return s, nil
}

func (in *Interpreter) addLocked(s *settings, name, dir string, isDefault bool) (*codeContext, error) {
	lang, err := findLanguage(name, s)
	if err != nil {
		return nil, err
	}
	for _, c := range in.contexts {
		if isDefault && c.isDefault && c.language == lang.name {
			return c, nil
		}
	}
	if len(in.contexts) == wire.MaxContexts {
		return nil, failure(wire.CodeInterpreterFull, "the machine has %d contexts, which is the most; delete one", wire.MaxContexts)
	}
	c := newContext(in, lang.name, dir, isDefault)
	in.contexts = append(in.contexts, c)
	return c, nil
}

// find returns the context with that id, or else the language's default.
func (in *Interpreter) find(id, language string) (*codeContext, *settings, error) {
	s, err := in.lock()
	if err != nil {
		return nil, nil, err
	}
	defer in.mu.Unlock()
	for _, c := range in.contexts {
		if c.id == id || id == "" && c.isDefault && c.language == fullName(language) {
			return c, s, nil
		}
	}
	if id != "" {
		return nil, nil, noContext(id)
	}
	c, err := in.addLocked(s, language, "", true)
	return c, s, err
}

func (in *Interpreter) byID(id string) (*codeContext, error) {
	if id == "" {
		return nil, noContext(id)
	}
	c, _, err := in.find(id, "")
	return c, err
}

// List describes the contexts, oldest first.
func (in *Interpreter) List() ([]wire.Context, error) {
	s, err := in.lock()
	if err != nil {
		return nil, err
	}
	defer in.mu.Unlock()
	list := make([]wire.Context, len(in.contexts))
	for i, c := range in.contexts {
		list[i] = c.describe(s)
	}
	return list, nil
}

// Create makes a context and waits for its kernel. After an error there is no such context.
func (in *Interpreter) Create(ctx context.Context, want wire.Context) (wire.Context, error) {
	s, err := in.lock()
	if err != nil {
		return wire.Context{}, err
	}
	c, err := in.addLocked(s, want.Language, s.resolve(want.Dir), false)
	in.mu.Unlock()
	if err != nil {
		return wire.Context{}, err
	}
	if _, _, err := c.readyKernel(ctx); err != nil {
		_ = in.Delete(c.id) // another caller may have
		return wire.Context{}, err
	}
	return c.describe(s), nil
}

// Restart gives a context a new kernel, and waits for that.
func (in *Interpreter) Restart(ctx context.Context, id string) error {
	c, err := in.byID(id)
	if err != nil {
		return err
	}
	c.reset()
	_, _, err = c.readyKernel(ctx)
	return err
}

// Delete ends a context and its processes.
func (in *Interpreter) Delete(id string) error {
	c, err := in.byID(id)
	if err != nil {
		return err
	}
	in.mu.Lock()
	in.contexts = slices.DeleteFunc(in.contexts, func(other *codeContext) bool { return other == c })
	in.mu.Unlock()
	c.delete("the context was deleted")
	return nil
}

// Warm loads the usual libraries into Python's default context, unless a cell has run there.
func (in *Interpreter) Warm(ctx context.Context) error {
	c, _, err := in.find("", python)
	if err != nil {
		return err
	}
	return c.warm(ctx)
}

// Execute runs a cell, and sends the reply and the events of wire.OpExecute. If it returns an
// error, it has sent nothing. The end of ctx interrupts the cell.
func (in *Interpreter) Execute(ctx context.Context, cell wire.Execute, sink Sink) error {
	if cell.Context != "" && cell.Language != "" {
		return errno.New(unix.EINVAL, "a cell names a context or a language, not both")
	}
	once, err := parseEnv(cell.Env)
	if err != nil {
		return err
	}
	c, s, err := in.find(cell.Context, cell.Language)
	if err != nil {
		return err
	}
	if err := checkVariables(c.language, once); err != nil {
		return err
	}
	if c.language == bash && strings.ContainsRune(cell.Code, 0) {
		return errno.New(unix.EINVAL, "code for Bash cannot hold a NUL byte")
	}
	defer c.cells.Add(-1)
	if c.cells.Add(1) > maxCells {
		return failure(wire.CodeInterpreterFull, "%d cells are waiting in this context; wait for them, or restart it", maxCells)
	}
	out := newFeed(sink, c.describe(s))
	defer out.close()
	c.execute(ctx, request{Code: cell.Code, Once: once}, out)
	return nil
}

// makeDir gives the user a directory for one kernel's sockets and programs, in the guest's memory.
func (in *Interpreter) makeDir(user account.User) (string, error) {
	parent := filepath.Join(in.config.Root, "/run/roost/kernels")
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return "", err
	}
	return dir, os.Chown(dir, int(user.UID), int(user.GID))
}

func failure(code, format string, args ...any) *wire.Error {
	e := errno.New(unix.EIO, format, args...)
	e.Code = code
	return e
}

func noContext(id string) error {
	return failure(wire.CodeNoContext, "there is no context %.80q; list the contexts, or create one", id)
}
