// Command prepare installs what the tests, the demo and the benchmark need, with
// its progress in sight.
package main

import (
	"log"

	"github.com/roostvm/roost/internal/devserver"
)

func main() {
	if _, err := devserver.Prepare(); err != nil {
		log.Fatal(err)
	}
}
