// Command roost-agent is the first process of every machine. It runs commands
// and file operations for the host, and reaps every orphan. Under the name
// sprite-env it is that command instead, under the name runc it stands in for that, and
// under the name sftp-server it serves SFTP.
package main

import (
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/agent"
	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/apisock"
	"github.com/roostvm/roost/internal/agent/docker"
	"github.com/roostvm/roost/internal/agent/sftpserver"
	"github.com/roostvm/roost/internal/agent/spriteenv"
	"github.com/roostvm/roost/internal/agent/system"
	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/wire"
)

const (
	userName = "sprite"
	// linkSocket is where the gvisor driver mounts the host's socket.
	linkSocket = "/.roost/link/link.sock"
)

var errUsage = errors.New("roost starts this program as a machine's first process; it is not for running by hand")

func main() {
	if filepath.Base(os.Args[0]) == spriteenv.Name {
		os.Exit(spriteenv.Main(spriteenv.Env{Socket: apisock.Path, Stdout: os.Stdout, Stderr: os.Stderr}, os.Args[1:]))
	}
	if filepath.Base(os.Args[0]) == docker.Runc {
		os.Exit(docker.RuncMain(os.Args[1:]))
	}
	if os.Args[0] == wire.SFTPServer {
		os.Exit(sftpserver.Main())
	}
	log.SetFlags(0)
	log.SetPrefix("roost-agent: ")
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// As any other process it would rename and remount the system that it runs on.
	if os.Getpid() != 1 || len(os.Args) < 2 {
		return errUsage
	}
	// The kernel puts the boot parameters that it does not know before ours.
	boundary := system.Boundary(os.Args[len(os.Args)-1])
	connect, err := pathToHost(boundary)
	if err != nil {
		return err
	}
	guest, err := system.Boot(boundary)
	if err != nil {
		return err
	}
	users := account.NewDatabase("/etc", userName)
	agent.NewServer(agent.Config{System: guest, Spawner: guest.Spawner, Sandboxed: boundary == system.GVisor, User: users.User}).Run(connect)
	return nil
}

func pathToHost(boundary system.Boundary) (func() (io.ReadWriteCloser, error), error) {
	switch boundary {
	case system.GVisor:
		return func() (io.ReadWriteCloser, error) { return agent.DialSocket(linkSocket) }, nil
	case system.VM:
		path, err := vminit.Boot()
		if err != nil {
			return nil, err
		}
		port, err := agent.OpenPort(path)
		if err != nil {
			return nil, err
		}
		return port.Connect, nil
	}
	return nil, errUsage
}
