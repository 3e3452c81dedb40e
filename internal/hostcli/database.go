package hostcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/progress"
	"github.com/roostvm/roost/internal/server"
)

// databaseReport is what "database move --json" prints.
type databaseReport struct {
	Node string `json:"node"`
	Data string `json:"data"`
}

func databaseCommand() *cobra.Command {
	const example = "  sudo roost database move --database postgres://roost@db.internal/roost --object-store s3://backups/roost"
	move := &cobra.Command{
		Use:   "move",
		Short: "Move this host's records to PostgreSQL, as the first node of a cluster",
		Long: "Move this host's records to an empty PostgreSQL database, as the first node of a cluster.\n" +
			"It stops the server, while machines go on running. The SQLite file is kept as roost.db.moved.\n" +
			"It is safe to interrupt and repeat.",
		Example: example,
	}
	asJSON := jsonFlag(move)
	onHost(move, func(ctx context.Context, s config.Settings) error {
		if err := moveDatabase(ctx, s); err != nil {
			return err
		}
		id, err := cluster.LoadIdentity(s.Data)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(databaseReport{Node: id.Name, Data: string(s.Data)})
		}
		_, err = fmt.Printf("The records are in PostgreSQL, and this host is the node %s.\n"+
			"It remembers its database and object store. Start it, with your other settings: %s up\n", id.Name, os.Args[0])
		return err
	})
	cmd := &cobra.Command{
		Use: "database", Short: "Move this host's records to PostgreSQL", Example: example,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(move)
	return cmd
}

func moveDatabase(ctx context.Context, s config.Settings) error {
	if s.Cluster.Database == "" || s.Backup.ObjectStore == "" {
		return errors.New("a cluster needs both --database postgres://USER:PASSWORD@HOST/DATABASE and --object-store URL")
	}
	if err := needSetUp(s.Data, "moving the database"); err != nil {
		return err
	}
	if err := server.CheckDatabaseMove(ctx, s); err != nil {
		return err
	}
	if s.Data.IsNode() { // a repeat, which need not stop a server
		return errors.Join(s.Data.MarkNode(), s.Data.SetDatabaseAside())
	}
	u, err := findUnit(ctx, s.Data)
	if err != nil {
		return err
	}
	if err := progress.Step(os.Stderr, "Stopping the server", func(io.Writer) error { return stopAnyServer(ctx, s.Data, u) }); err != nil {
		return err
	}
	if err := progress.Step(os.Stderr, "Copying the records", func(io.Writer) error { return server.MoveDatabase(ctx, s) }); err != nil {
		return fmt.Errorf("%w\nNothing is lost, and the server is stopped. Repeat this, or start the server as it was", err)
	}
	return nil
}
