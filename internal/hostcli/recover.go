package hostcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/progress"
	"github.com/roostvm/roost/internal/server"
)

func recoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild a server on an empty host, from its backups and their key",
		Long: "Set up this host, and rebuild a server's data directory from its backups and their key.\n" +
			"Each machine, volume and image goes back to its last backup, and the backups become this server's.\n" +
			"It starts no server, and is safe to interrupt and repeat.",
		Example: `  sudo roost recover --object-store s3://backups/roost --key backup.key
  sudo roost recover --object-store s3://backups/roost --key backup.key --drill --data /srv/drill`,
	}
	flags := cmd.Flags()
	options := backup.RecoverOptions{Step: func(title string, work func(io.Writer) error) error { return progress.Step(os.Stderr, title, work) }}
	keyFile, list := flags.String("key", "", "`file` with your copy of backup.key"), flags.Bool("list", false, "only list the recovery points")
	flags.BoolVar(&options.Lazy, "lazy", false, "fetch each machine only when it is used")
	flags.BoolVar(&options.Drill, "drill", false, "make a copy without backups, and leave the bucket to the server that has it")
	flags.StringVar(&options.Point, "point", "", "`name` of an older recovery point to use")
	flags.BoolVar(&options.MergeRegions, "merge-regions", false, "bring the machines of several regions to this host")
	flags.DurationVar(&options.Wait, "wait", backup.DefaultWait, "how long to listen for a server that still uses the backups; 0 takes them regardless")
	asJSON := jsonFlag(cmd)
	return onHost(cmd, func(ctx context.Context, s config.Settings) error {
		switch {
		case s.Backup.ObjectStore == "" || *keyFile == "":
			return errors.New("a recovery needs both --object-store URL and --key FILE, your copy of backup.key")
		case options.Drill && options.Lazy:
			return errors.New("a drill keeps no tie to the bucket, so it must fetch everything; leave out --lazy")
		case s.Cluster.Database != "" && !*list:
			return errors.New("a recovery makes a single host; give it an empty --data, and no database in a flag, ROOST_DATABASE or the config file; " +
				`afterwards run "roost database move" with an empty database`)
		case options.Wait < 0:
			return errors.New("--wait cannot be negative")
		}
		key, err := readKey(*keyFile)
		if err != nil {
			return err
		}
		bucket, err := objects.Open(s.Backup.ObjectStore)
		if err != nil {
			return err
		}
		defer bucket.Close()
		if *list {
			return listPoints(ctx, bucket, key, *asJSON)
		}
		done, err := server.Recover(ctx, s, bucket, key, options)
		if err != nil {
			return err
		}
		switch up := fmt.Sprintf("%s up --data %s", os.Args[0], s.Data); {
		case *asJSON:
			err = printJSON(done)
		case options.Drill:
			err = printRecovery(done, s.Data, "Start the copy, without this host's settings or an object store: "+up+" --config /dev/null --listen 127.0.0.1:7701")
		default:
			err = printRecovery(done, s.Data, "Start the server, with the same --object-store and your other settings: "+up+" --object-store URL")
		}
		if err == nil && len(done.Damage) > 0 {
			err = errors.New("the backups are damaged, and what needs those objects did not come back; all else is recovered")
		}
		return err
	})
}

func readKey(path string) (archive.Key, error) {
	if _, err := archive.ParseKey(path); err == nil { // an error would repeat it
		return archive.Key{}, errors.New("--key takes a file that holds the key, since other users can see a command's arguments")
	}
	if path == "-" {
		path = "/dev/stdin"
	}
	return archive.ReadKey(path)
}

func listPoints(ctx context.Context, bucket *objects.Bucket, key archive.Key, asJSON bool) error {
	points, err := backup.Points(ctx, bucket, key)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(points)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "POINT\tTAKEN")
	for _, p := range points {
		fmt.Fprintf(table, "%s\t%s\n", p.Name, p.Taken.Local().Format(time.DateTime))
	}
	return table.Flush()
}

func printRecovery(done backup.Recovered, data datadir.Dir, next string) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Recovered %s as of %s. What was made or changed after that is missing.\n", data, done.Point.Taken.Format(time.RFC3339))
	if len(done.Items) > 0 {
		fmt.Fprintln(out, "\nKIND\tNAME\tMAY BE MISSING")
	}
	for _, item := range done.Items {
		if item.Damaged {
			item.Missing = "DAMAGED, see below"
		}
		fmt.Fprintf(out, "%s\t%s/%s\t%s\n", item.Kind, item.Org, item.Name, cmp.Or(item.Missing, "nothing"))
	}
	if len(done.Lost) > 0 {
		fmt.Fprintln(out, "\nThese had no usable backup, and are gone:")
	}
	for _, owner := range done.Lost {
		fmt.Fprintf(out, "  %s\n", owner)
	}
	for _, d := range done.Damage {
		state := "corrupt"
		if d.Missing {
			state = "missing"
		}
		fmt.Fprintf(out, "\n%s is %s, and is needed by:\n", d.Object, state)
		for _, owner := range d.Owners {
			fmt.Fprintf(out, "  %s\n", owner)
		}
	}
	fmt.Fprintf(out, "\n%s\n", next)
	return out.Flush()
}
