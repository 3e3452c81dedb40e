package image

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// Pack writes the directory tree to dest, as EROFS.
func Pack(ctx context.Context, tree, dest string, log io.Writer) error {
	return run(exec.CommandContext(ctx, "mkfs.erofs", "--quiet", dest, tree), log)
}

func run(cmd *exec.Cmd, log io.Writer) error {
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, 5*time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return nil
}
