package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/roostvm/roost/client"
)

func Example() {
	ctx := context.Background()
	c, err := client.New("http://127.0.0.1:7700", os.Getenv("ROOST_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.CreateMachine(ctx, "web", client.MachineOptions{}); err != nil && !errors.Is(err, client.ErrConflict) {
		log.Fatal(err)
	}
	web := c.Machine("web")
	before, err := web.CreateCheckpoint(ctx, client.CheckpointOptions{Comment: "before the upgrade"})
	if err != nil {
		log.Fatal(err)
	}

	cmd := web.Command(ctx, "sudo", "apt-get", "-y", "upgrade")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err = cmd.Run()
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		fmt.Println("rewinding after status", exit.Code)
		_, err = web.Restore(ctx, before.ID)
	}
	if err != nil {
		log.Fatal(err)
	}
}
