package setup_test

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/setup"
)

func TestReleaseFreesAPoolThatAnotherNamespaceHasCopied(t *testing.T) {
	data := roosttest.DataDir(t)
	if _, err := disk.OpenPool(t.Context(), data.Pool(), data.PoolFile()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(data.PoolFile()); err != nil {
		t.Skip("this filesystem can reflink, so the pool is no mount")
	}
	bystander := exec.Command("cat")
	bystander.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	input, err := bystander.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := setup.Release(ctx, data); err != nil {
		t.Error(err)
	}
	input.Close()
	if err := bystander.Wait(); err != nil {
		t.Errorf("the other namespace's process ended with %v", err)
	}
}
