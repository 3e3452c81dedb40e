package sftpserver

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/pkg/sftp"
)

func TestRmdirRemovesOnlyADirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("file", nil, 0o600), os.Mkdir("dir", 0o700), os.Symlink("dir", "link")); err != nil {
		t.Fatal(err)
	}
	in, toServer := io.Pipe()
	fromServer, out := io.Pipe()
	ended := make(chan error)
	go func() { ended <- errors.Join(serve(in, out), out.Close()) }()
	client, err := sftp.NewClientPipe(fromServer, toServer)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"file", "link", "dir"} {
		refusal := client.RemoveDirectory(name)
		if _, gone := os.Lstat(name); (refusal == nil) != (name == "dir") || (gone != nil) != (name == "dir") {
			t.Errorf("rmdir %s gave %v, and then lstat %v", name, refusal, gone)
		}
	}
	if err := errors.Join(client.Close(), <-ended); err != nil {
		t.Errorf("the end of the session gave %v", err)
	}
}
