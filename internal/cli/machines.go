package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func createCommand() *cobra.Command {
	var options client.MachineOptions
	var env envFlag
	var watch stopwatch
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a machine",
		Long: `Create a machine and boot it.

A name has lowercase letters, digits and single hyphens, and starts with a letter.`,
		Example: `  roost create web
  roost create build --cpus 4 --memory 8G --disk 200G
  roost create api --isolation vm --env NODE_ENV=production
  roost create shop --region eu`,
		Args: takes("NAME"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			options.Env, options.BuildProgress = env.asMap(), overStatus{progressOf(cmd)}
			info, err := working("Creating "+args[0], func() (client.MachineInfo, error) {
				return c.CreateMachine(watch.context(cmd), args[0], options)
			})
			if err != nil {
				return err
			}
			if info.Image != "base" {
				noteBirth(cmd, c.Machine(info.Name))
			}
			watch.print(cmd)
			return done(cmd, timedMachine{info, watch.timing}, "Created %s (%s). For a shell in it: roost console %[1]s", info.Name, info.Isolation)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Image, "image", "", "the `image` to start from (default the server's, usually base)")
	_ = cmd.RegisterFlagCompletionFunc("image", completeImageFlag) // the flag exists
	flags.Var((*countFlag)(&options.CPUs), "cpus", "how many CPUs it may use")
	flags.Var((*sizeFlag)(&options.MemoryBytes), "memory", "its memory, such as 2G")
	flags.Var((*sizeFlag)(&options.DiskBytes), "disk", "its disk, such as 100G; only what is written takes space")
	flags.Var((*countFlag)(&options.Processes), "processes", "how many processes and threads it may have")
	flags.StringVar((*string)(&options.Isolation), "isolation", "", "its `boundary`: vm or gvisor (default the server's)")
	flags.VarP(&env, "env", "e", "a variable for every command; may be repeated")
	addEnvFileFlag(cmd, &env)
	flags.StringArrayVar(&options.Labels, "label", nil, "a `label`; may be repeated")
	addPlacementFlags(cmd, &options.Region, &options.Node)
	addVolumeFlag(cmd, &options.Volumes)
	addNetworkFlag(cmd, &options.Networks)
	addPolicyFlags(cmd, &options.NetworkPolicy)
	addAllowanceFlags(cmd, &options.Allowance)
	watch.addTo(cmd)
	return withJSON(cmd)
}

func addAllowanceFlags(cmd *cobra.Command, a *client.Allowance) {
	cmd.Flags().Var(limitFlag{&a.SelfForks}, "self-forks", "how many copies it may make of itself")
	cmd.Flags().Var(limitFlag{&a.SelfCheckpoints}, "self-checkpoints", "how many checkpoints it may keep of itself")
}

func listCommand() *cobra.Command {
	var options client.ListOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the machines",
		Example: `  roost list
  roost list --prefix ci- --json`,
		Args: takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			machines, err := c.ListMachines(cmd.Context(), options)
			if err != nil {
				return err
			}
			header := []string{"NAME", "STATE", "ISOLATION", "CPUS", "MEMORY", "CREATED"}
			if slices.ContainsFunc(machines, func(m client.MachineInfo) bool { return m.Node != "" }) {
				header = append(header, "NODE")
			}
			if slices.ContainsFunc(machines, func(m client.MachineInfo) bool { return m.Sandbox != nil }) {
				header = append(header, "SANDBOX")
			}
			return showList(cmd, machines, "No machines. To make one: roost create NAME", header, func(m client.MachineInfo) []string {
				row := []string{m.Name, string(m.State), string(m.Isolation), strconv.Itoa(m.CPUs), formatSize(m.MemoryBytes), formatAge(m.Created)}
				if m.Node != "" {
					row = append(row, m.Node)
				}
				return append(row, sandboxFate(m.Sandbox))[:len(header)]
			})
		}),
	}
	cmd.Flags().StringVar(&options.Prefix, "prefix", "", "list only the names that start with `text`")
	return withJSON(cmd)
}

func infoCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "info NAME",
		Short: "Describe a machine, without waking it",
		Example: `  roost info web
  roost info web --json | jq -r .state`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			info, err := m.Info(cmd.Context())
			if err != nil {
				return err
			}
			return show(cmd, info, func(w io.Writer) error { return writeTable(w, infoRows(info)) })
		}),
	})
}

func infoRows(info client.MachineInfo) [][]string {
	var nextCron string
	if !info.NextWake.IsZero() {
		nextCron = formatTime(info.NextWake)
	}
	rows := [][]string{
		{"Name:", info.Name},
		{"State:", string(info.State)},
		{"Node:", describeNode(info)},
		{"Region:", info.Region},
		{"Backup:", describeBackup(info.Backup)},
		{"Failover:", describeFailover(info.Failover)},
		{"Sandbox:", describeSandbox(info.Sandbox)},
		{"URL:", info.URL},
		{"Isolation:", fmt.Sprintf("%s (%s)", info.Isolation, info.IsolationReason)},
		{"Image:", info.Image},
		{"CPUs:", withPending(int64(info.CPUs), int64(info.Pending.CPUs), formatCount)},
		{"Memory:", withPending(info.MemoryBytes, info.Pending.MemoryBytes, formatSize)},
		{"Disk:", withPending(info.DiskBytes, info.Pending.DiskBytes, formatSize)},
		{"Volumes:", describeVolumes(info)},
		{"Networks:", strings.Join(info.Networks, ", ")},
		{"Process limit:", strconv.Itoa(info.Processes)},
		{"Variables:", strings.Join(slices.Sorted(maps.Keys(info.Env)), ", ")}, // the values may be secrets
		{"Labels:", strings.Join(info.Labels, ", ")},
		{"Next cron run:", nextCron},
		{"Forked from:", info.Parent},
		{"Made by:", cmp.Or(info.CreatorEmail, info.Creator)},
		{"Created:", formatTime(info.Created)},
		{"ID:", info.ID},
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func destroyCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:        "destroy NAME",
		SuggestFor: []string{"rm", "delete", "remove"},
		Short:      "Delete a machine with its disk and checkpoints",
		Example: `  roost destroy web
  roost destroy web --force`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			if !force {
				if err := confirmDestroy(cmd, m); err != nil {
					return err
				}
			}
			info, _ := m.Info(cmd.Context()) // the destroy reports what is wrong
			_, err := working("Destroying "+m.Name(), func() (any, error) { return nil, m.Destroy(cmd.Context()) })
			if err != nil {
				return err
			}
			defer noteKeptVolumes(cmd, info)
			return done(cmd, struct {
				Destroyed string `json:"destroyed"`
			}{m.Name()}, "Destroyed %s.", m.Name())
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask first")
	return withJSON(cmd)
}

func confirmDestroy(cmd *cobra.Command, m *client.Machine) error {
	if _, err := m.Info(cmd.Context()); err != nil {
		return err
	}
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("there is no terminal to ask on; to destroy %s for good, add --force", m.Name())
	}
	if !agrees(cmd, "Destroy %s, with its disk and all its checkpoints?", m.Name()) {
		return errors.New("nothing was destroyed")
	}
	return nil
}

func lifecycleCommands() []*cobra.Command {
	type move = func(*client.Machine, context.Context) (client.MachineInfo, error)
	var watch stopwatch
	command := func(verb, doing, short string, move move) *cobra.Command {
		return withJSON(&cobra.Command{
			Use:     verb + " NAME",
			Short:   short,
			Example: "  roost " + verb + " web",
			Args:    takes("NAME"),
			RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
				info, err := working(doing+" "+m.Name(), func() (client.MachineInfo, error) { return move(m, watch.context(cmd)) })
				if err != nil {
					return err
				}
				watch.print(cmd)
				return done(cmd, timedMachine{info, watch.timing}, "%s is %s.", info.Name, info.State)
			}),
		})
	}
	wake := command("wake", "Waking", "Make a machine run now, as any use of it would", (*client.Machine).Wake)
	watch.addTo(wake)
	return []*cobra.Command{
		command("pause", "Pausing", "Freeze a machine in memory until its next use", (*client.Machine).Pause),
		command("hibernate", "Hibernating", "Save a machine's memory to disk until its next use", (*client.Machine).Hibernate),
		wake,
		command("stop", "Stopping", "End a machine's processes and keep its disk", (*client.Machine).Stop),
		command("restart", "Restarting", "Stop a machine and boot it from its disk", (*client.Machine).Restart),
	}
}
