package image

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Pack adds to the directory tree the mount points that it lacks, and writes it
// to dest, as EROFS.
func Pack(ctx context.Context, tree, dest string, log io.Writer) error {
	if err := makeBootable(tree); err != nil {
		return fmt.Errorf("add the mount points: %w", err)
	}
	if err := markAttributes(tree); err != nil {
		return fmt.Errorf("look for extended attributes: %w", err)
	}
	return run(exec.CommandContext(ctx, "mkfs.erofs", "--quiet", dest, tree), log)
}

// run runs a tool that does not outlive this program.
func run(cmd *exec.Cmd, log io.Writer) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	runtime.LockOSThread() // the signal comes when the thread that started the tool ends
	defer runtime.UnlockOSThread()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, 5*time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return nil
}
