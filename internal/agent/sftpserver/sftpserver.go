// Package sftpserver is the agent's program as an SFTP server, which no image need have.
// It runs as a command does, so it has the user's rights and counts against the limits.
package sftpserver

import (
	"fmt"
	"io"
	"os"

	"github.com/pkg/sftp"
)

// Main serves on the standard streams, and returns the exit status.
func Main() int {
	server, err := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "roost: sftp:", err)
		return 1
	}
	return 0
}
