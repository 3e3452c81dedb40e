// Command runsc builds gVisor's runtime, as "roost setup" does where none came with it.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/roostvm/roost/internal/driver/gvisor/runsc"
)

func main() {
	dest := flag.String("o", "runsc", "the file to write")
	arch := flag.String("arch", runtime.GOARCH, "the processor to build for")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runsc.Build(ctx, *dest, *arch, os.Stderr)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
