package interpreter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/interpreter/zmtp"
	"github.com/roostvm/roost/internal/wire"
)

// Over IPC, a port is the end of a socket's name.
const (
	shellPort = iota + 1
	iopubPort
	stdinPort
	controlPort
	heartbeatPort
)

const (
	// halfPatience is how long a silent kernel has for the second of the two messages that end
	// a cell. It may have dropped that, or have been interrupted between them.
	halfPatience = 10 * time.Second
	// helloPatience is how long the answer to a greeting may take to be published.
	helloPatience = 100 * time.Millisecond
)

// jupyter speaks Jupyter's messaging protocol, version 5, over Unix sockets. Only the kernel's
// user can reach those, so signatures are made and not checked.
type jupyter struct {
	kernel *kernel
	key    string
	// byMessage is the kernelspec's wish to be interrupted by a message and not a signal.
	byMessage bool
	// setUp returns code that sets a request's variables, in a kernel that is not ours.
	setUp func(request) string

	ctx    context.Context
	cancel context.CancelFunc

	shell, control *zmtp.Conn
	sent           atomic.Int64
	// activity grows before and after each published message is passed on.
	activity atomic.Int64

	mu     sync.Mutex
	ending ending
}

// ending collects the two messages that end a cell, which come by different sockets.
type ending struct {
	serial        int
	idle, replied bool
	interrupted   bool
	// failed says that an error was published, and failure is the one in the reply.
	failed  bool
	failure *exception
	timer   *time.Timer
}

type connectionFile struct {
	Transport string `json:"transport"`
	IP        string `json:"ip"`
	Shell     int    `json:"shell_port"`
	IOPub     int    `json:"iopub_port"`
	Stdin     int    `json:"stdin_port"`
	Control   int    `json:"control_port"`
	Heartbeat int    `json:"hb_port"`
	Key       string `json:"key"`
	Scheme    string `json:"signature_scheme"`
}

// newJupyter writes the connection file, and returns its path.
func newJupyter(k *kernel) (*jupyter, string, error) {
	j := &jupyter{kernel: k, key: rand.Text()}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	k.link = j
	content, _ := json.Marshal(connectionFile{ // strings and numbers always encode
		"ipc", filepath.Join(k.dir, "socket"), shellPort, iopubPort, stdinPort, controlPort, heartbeatPort, j.key, "hmac-sha256",
	})
	path := filepath.Join(k.dir, "connection.json")
	return j, path, os.WriteFile(path, content, 0o600)
}

func (j *jupyter) close() { j.cancel() }

func (j *jupyter) open(port int, socket zmtp.Type) (*zmtp.Conn, error) {
	file, err := j.kernel.dial(j.ctx, filepath.Join(j.kernel.dir, fmt.Sprint("socket-", port)))
	if err != nil {
		return nil, err
	}
	return zmtp.Handshake(file, socket)
}

func (j *jupyter) serve() error {
	iopub, err := j.open(iopubPort, zmtp.Sub)
	if err == nil {
		j.shell, err = j.open(shellPort, zmtp.Dealer)
	}
	if err == nil && j.byMessage {
		j.control, err = j.open(controlPort, zmtp.Dealer)
	}
	if err == nil {
		err = j.greet()
	}
	if err != nil {
		return err
	}
	var others sync.WaitGroup
	defer others.Wait()
	defer j.cancel()
	others.Go(func() { _ = receive(j.shell, j.onReply) }) // the end shows on iopub too
	if j.control != nil {
		others.Go(func() { _ = receive(j.control, func(message) {}) })
	}
	return receive(iopub, func(m message) {
		j.activity.Add(1)
		j.onPublished(m)
		j.activity.Add(1)
	})
}

// greet makes the kernel publish something, which shows that the subscription holds.
func (j *jupyter) greet() error {
	return j.send(j.shell, "kernel_info_request", 0, struct{}{}, struct{}{})
}

func (j *jupyter) submit(req request) error {
	type content struct {
		Code         string   `json:"code"`
		Silent       bool     `json:"silent"`
		StoreHistory bool     `json:"store_history"`
		Expressions  struct{} `json:"user_expressions"`
		AllowStdin   bool     `json:"allow_stdin"`
		StopOnError  bool     `json:"stop_on_error"`
	}
	var metadata struct {
		Request *request `json:"roost,omitzero"`
	}
	j.mu.Lock()
	j.ending = ending{serial: req.Serial}
	j.mu.Unlock()
	cell := content{Code: req.Code, Silent: req.Warm, StoreHistory: !req.Warm}
	if j.kernel.adaptable {
		req.Code, metadata.Request = "", &req
	} else if j.setUp != nil {
		// It goes first, and nothing that it gives belongs to a cell.
		if setUp := j.setUp(req); setUp != "" {
			if err := j.send(j.shell, "execute_request", 0, metadata, content{Code: setUp, Silent: true}); err != nil {
				return err
			}
		}
	}
	return j.send(j.shell, "execute_request", req.Serial, metadata, cell)
}

func (j *jupyter) interrupt() {
	j.mu.Lock()
	j.ending.interrupted = true
	j.mu.Unlock()
	if j.byMessage {
		_ = j.send(j.control, "interrupt_request", 0, struct{}{}, struct{}{}) // a kernel that misses it is killed
	} else {
		j.kernel.signal(unix.SIGINT)
	}
}

func (j *jupyter) onReply(m message) {
	if m.kind == "kernel_info_reply" && !waitFor(j.kernel.ready, j.ctx.Done(), helloPatience) {
		_ = j.greet() // the end shows on iopub
	}
	c := j.kernel.current(m.serial)
	if c == nil || m.kind != "execute_reply" {
		return
	}
	var reply struct {
		Status string `json:"status"`
		exception
	}
	_ = json.Unmarshal(m.content, &reply) // a reply that cannot be read still ends the cell
	j.advance(c, func(e *ending) {
		switch e.replied = true; reply.Status {
		case "error":
			e.failure = &reply.exception
		case "abort", "aborted":
			e.failure = &exception{Name: wire.ErrorAborted, Value: "the kernel did not run the cell"}
		}
	})
}

func (j *jupyter) onPublished(m message) {
	k := j.kernel
	if m.kind == "status" && m.answers {
		k.markReady()
	}
	c := k.current(m.serial)
	if c == nil {
		return
	}
	if m.kind == "execute_input" {
		c.markRunning()
		return
	}
	if m.tooLong {
		k.emit(c, tooLarge())
		return
	}
	var content struct {
		State  string `json:"execution_state"`
		Stream string `json:"name"`
		Text   string `json:"text"`
		Data   bundle `json:"data"`
		exception
	}
	_ = json.Unmarshal(m.content, &content) // takes the fields that have the right types
	switch m.kind {
	case "status":
		if content.State == "idle" {
			j.advance(c, func(e *ending) { e.idle = true })
		}
	case "stream":
		stream := wire.CellStdout
		if content.Stream == "stderr" {
			stream = wire.CellStderr
		}
		for part := range slices.Chunk([]byte(content.Text), wire.MaxChunk) {
			c.out.text(stream, part)
		}
	case "execute_result", "display_data", "update_display_data":
		if len(content.Data) > 0 {
			k.emit(c, content.Data.event(m.kind == "execute_result"))
		}
	case "error":
		k.emit(c, content.event())
		j.advance(c, func(e *ending) { e.failed = true })
	}
}

// advance changes a cell's ending, and ends the cell if that is complete.
func (j *jupyter) advance(c *cell, change func(*ending)) {
	j.mu.Lock()
	e := &j.ending
	if e.serial != c.serial {
		j.mu.Unlock()
		return
	}
	change(e)
	over, failure := e.idle && (e.replied || e.interrupted), e.failure
	if over {
		if e.serial = -1; e.failed {
			failure = nil
		}
		if e.timer != nil {
			e.timer.Stop()
		}
	} else if (e.idle || e.replied) && e.timer == nil {
		e.timer = time.AfterFunc(time.Second, func() { j.awaitHalf(c) })
	}
	j.mu.Unlock()
	if over {
		if failure != nil {
			j.kernel.emit(c, failure.event())
		}
		c.markDone()
	}
}

func (j *jupyter) awaitHalf(c *cell) {
	for {
		before := j.activity.Load()
		if waitFor(c.done, c.left, halfPatience) {
			return
		}
		if before%2 == 0 && j.activity.Load() == before {
			j.advance(c, func(e *ending) { e.idle, e.replied = true, true })
			return
		}
	}
}
