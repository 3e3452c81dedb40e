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
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "roost: sftp:", err)
		return 1
	}
	return 0
}

func serve(in io.Reader, out io.WriteCloser) error {
	server, err := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{&requests{from: in}, out})
	if err != nil {
		return err
	}
	return server.Serve()
}
