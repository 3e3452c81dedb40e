package spriteenv

import (
	"flag"
	"fmt"
	"slices"
	"strconv"

	"github.com/roostvm/roost/internal/version"
)

func commands() []command {
	return slices.Concat(
		[]command{{"info", "", "Describe this machine, with its URL and its limits", fixed("GET", "/info")}},
		serviceCommands(),
		connectorCommands(),
		[]command{
			{"tasks list", "", "List the tasks that hold this machine awake", fixed("GET", "/v1/tasks")},
			{"tasks get", "NAME", "Describe a task", named("GET", "/v1/tasks/", "")},
			{"tasks set", "NAME", "Hold this machine awake, or do so for longer", setTask},
			{"tasks delete", "NAME", "End a task", named("DELETE", "/v1/tasks/", "")},

			{"checkpoints create", "", "Save this machine's disk", createCheckpoint},
			{"checkpoints list", "", "List the checkpoints, oldest first", listCheckpoints},
			{"checkpoints get", "ID", "Describe a checkpoint", named("GET", "/v1/checkpoints/", "")},
			{"checkpoints restore", "ID", "Rewind this machine, which ends every process, this one too", named("POST", "/v1/checkpoints/", "/restore")},
			{"checkpoints delete", "ID", "Delete a checkpoint that was made from inside", named("DELETE", "/v1/checkpoints/", "")},

			{"fork", "NAME...", `Copy this machine as MACHINE-NAME; it returns in each, and "role" says where`, fork},
			{"curl", "PATH", "Send a request to the socket, with any options of curl's", plain(func(e Env, path []string) error { return e.curl(path) })},
			{"version", "", "Print the version of roost that booted this machine", plain(printVersion)},
		},
	)
}

// fixed defines a command that is always the same request.
func fixed(method, path string) func(*flag.FlagSet) action {
	return plain(func(e Env, _ []string) error { return e.call(method, path, nil) })
}

// named defines a command whose operand is a part of its path.
func named(method, before, after string) func(*flag.FlagSet) action {
	return plain(func(e Env, name []string) error { return e.call(method, before+escape(name[0])+after, nil) })
}

func printVersion(e Env, _ []string) error {
	_, err := fmt.Fprintln(e.Stdout, version.String())
	return err
}

func setTask(flags *flag.FlagSet) action {
	var body struct {
		Expire string `json:"expire"`
	}
	flags.StringVar(&body.Expire, "expire", "5m", "for how much `time` from now, at most 1h (default 5m)")
	return func(e Env, name []string) error { return e.call("PUT", "/v1/tasks/"+escape(name[0]), body) }
}

func createCheckpoint(flags *flag.FlagSet) action {
	var body struct {
		Comment string `json:"comment"`
		Memory  bool   `json:"memory"`
	}
	flags.StringVar(&body.Comment, "comment", "", "`text` to remember it by")
	flags.BoolVar(&body.Memory, "memory", false, `save the processes too; after a restore this command returns again, with "restored"`)
	return func(e Env, _ []string) error { return e.call("POST", "/v1/checkpoint", body) }
}

func listCheckpoints(flags *flag.FlagSet) action {
	history := flags.String("history", "", "only those that descend from this `id`")
	auto := flags.Bool("include-auto", false, "the automatic ones too")
	return func(e Env, _ []string) error {
		return e.call("GET", withQuery("/v1/checkpoints", "history", *history, "includeAuto", strconv.FormatBool(*auto)), nil)
	}
}

func fork(flags *flag.FlagSet) action {
	var body struct {
		Names    []string `json:"names"`
		DiskOnly bool     `json:"disk_only"`
	}
	flags.BoolVar(&body.DiskOnly, "disk-only", false, "boot the copies from the disk, without this machine's processes")
	return func(e Env, names []string) error {
		body.Names = names
		return e.call("POST", "/v1/fork", body)
	}
}
