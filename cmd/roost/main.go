// Command roost is the server and the command line of roost.
package main

import (
	"os"
	"runtime/debug"

	"github.com/roostvm/roost/internal/cli"
	"github.com/roostvm/roost/internal/hostcli"
)

func main() {
	version := "v0.1.0-dev"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		version = info.Main.Version
	}
	os.Exit(cli.Main(cli.Options{Version: version, Host: hostcli.Commands(version)}))
}
