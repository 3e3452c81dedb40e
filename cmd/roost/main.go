// Command roost is the server and the command line of roost. Only Linux has the server.
package main

import (
	"os"

	"github.com/roostvm/roost/internal/cli"
	"github.com/roostvm/roost/internal/version"
)

func main() {
	options := cli.Options{Version: version.String(), Host: hostCommands(version.String())}
	runIfOverSSH(options)
	os.Exit(cli.Main(options))
}
