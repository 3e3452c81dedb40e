package hostcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/progress"
)

// partsVariable shows, in a background server's environment, which parts it was
// started with.
const partsVariable = "ROOST_STARTED_WITH"

// ensureServer leaves a server running that has this build, these settings, the
// current parts and an admin token.
func ensureServer(ctx context.Context, s config.Settings) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	have, err := parts.Current(blob.Open(s.Data.Blobs()))
	if err != nil {
		return err
	}
	cmd := exec.Command(self, append([]string{"serve", "--config=" + os.DevNull}, s.Flags...)...)
	startedWith := fmt.Sprintf("%s=%v", partsVariable, have)
	cmd.Env = slices.Concat(os.Environ(), s.Env, []string{startedWith})
	if running, err := process.Open(s.Data.PIDFile()); err == nil {
		defer running.Close()
		// Only a starting server replaces an admin token that was deleted.
		if _, err := os.Stat(s.Data.AdminToken()); err == nil && runs(running.PID(), cmd) {
			return nil
		}
	}
	return progress.Step(os.Stderr, "Starting the server", func(log io.Writer) error {
		if err := stopServer(ctx, s.Data); err != nil {
			return err
		}
		return startServer(ctx, s.Data, cmd, log)
	})
}

// runs reports whether a process is what cmd would start.
func runs(pid int, cmd *exec.Cmd) bool {
	dir := fmt.Sprintf("/proc/%d/", pid)
	args, argsErr := os.ReadFile(dir + "cmdline")
	env, envErr := os.ReadFile(dir + "environ")
	return errors.Join(argsErr, envErr) == nil && sameFile(dir+"exe", cmd.Path) &&
		string(args) == strings.Join(cmd.Args, "\x00")+"\x00" && slices.Equal(telling(strings.Split(string(env), "\x00")), telling(cmd.Env))
}

// telling returns the variables by which two servers with the same flags can differ.
func telling(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name != partsVariable && !config.IsSecretVariable(name)
	})
}

// startServer returns once the server listens. If it ends instead, log gets what
// it said.
func startServer(ctx context.Context, data datadir.Dir, cmd *exec.Cmd, log io.Writer) error {
	if err := retireLog(data.Log()); err != nil {
		return err
	}
	output, err := os.OpenFile(data.Log(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	before, err := output.Stat()
	if err != nil {
		return err
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		if running, err := process.Open(data.PIDFile()); err == nil {
			return running.Close()
		}
		select {
		case err := <-exited:
			_, copyErr := io.Copy(log, io.NewSectionReader(output, before.Size(), 1<<20))
			return errors.Join(fmt.Errorf("it ended at once (%w)", err), copyErr)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// serverPID is 0 if the directory has no server.
func serverPID(data datadir.Dir) int {
	running, err := process.Open(data.PIDFile())
	if err != nil {
		return 0
	}
	defer running.Close()
	return running.PID()
}

// stopServer ends the directory's server, if it has one. The server finishes the
// operations in progress first.
func stopServer(ctx context.Context, data datadir.Dir) error {
	running, err := process.Open(data.PIDFile())
	if errors.Is(err, process.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer running.Close()
	if err := running.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-running.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Minute):
		return running.Kill(ctx) // which loses nothing
	}
}
