// Command demo takes a machine through a build, a rewind, a sleep, a fork and a
// crash of the server, with the real command line on a throwaway data directory.
// It checks each step and shows its time.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	isolation := flag.String("isolation", "gvisor", "gvisor, or vm for a small workload under emulation")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := run(ctx, *isolation, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
