//go:build slow

package e2e

import (
	"database/sql"
	"errors"
	"os"
	"path"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowDatabaseMove(t *testing.T) {
	t.Parallel()
	records, database := newPostgres(t)
	weed, err := seaweed.Start(seaweed.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, weed.Close()) })
	bucket := weed.NewURL()
	s := newPlainSite(t, roosttest.Options{Args: []string{"--object-store", bucket}})
	s.importImage("small", imagetest.Busybox(t))
	web := vault{site: s}.small("web")
	web.fill("/root/noise", "1")
	web.checkpoint(client.CheckpointOptions{})
	web.startWitness("remembered")
	web.want(askWitness, "remembered 1")
	web.backUp()
	move := []string{"database", "move", "--database", database, "--object-store", bucket, "--node-name", "first", "--region", "eu", "--cluster-listen", "127.0.0.1:0"}

	// An attempt that ends after the copy leaves a host that works, and whose later changes count.
	must(t, os.WriteFile(s.Data.Cluster(), nil, 0o600))
	s.hostRun(s.Data, 1, "Nothing is lost", move...)
	must(t, os.Remove(s.Data.Cluster()))

	// A host that has lost its bucket to another would become a node that cannot start.
	raw, err := sql.Open("sqlite", s.Data.Database())
	must(t, err)
	_, err = raw.Exec("UPDATE recovery_state SET latest = '!' || latest")
	must(t, err)
	s.hostRun(s.Data, 1, "are another server's", move...)
	_, err = raw.Exec("UPDATE recovery_state SET latest = SUBSTR(latest, 2)")
	must(t, errors.Join(err, raw.Close()))
	s.Restart()
	web.checkpoint(client.CheckpointOptions{})

	s.hostRun(s.Data, 0, "is the node first", move...)
	if _, err := os.Stat(s.Data.MovedDatabase()); err != nil {
		t.Error(err)
	}
	s.SetArgs()
	s.Restart()
	s.hostRun(s.Data, 0, "is the node first", move...)
	web.want(askWitness, "remembered 2")
	web.wantCheckpoints("v1", "v2")
	if nodes, err := s.Client.Nodes(s.ctx()); err != nil || len(nodes) != 1 || nodes[0].Name != "first" {
		t.Fatalf("the nodes are %+v, %v", nodes, err)
	}
	web.sh("echo clustered >/root/note")
	hashes := web.hashes()
	if status := web.backUp(); !status.Recoverable {
		t.Errorf("in the cluster, the backup is %+v", status)
	}
	_, err = s.Client.CollectBackups(s.ctx(), client.CollectOptions{OnlyLatest: true})
	must(t, err)
	s.wantSound()

	// The cluster's backup comes back as one host, but not unasked across regions.
	_, err = s.Client.CreateVolume(s.ctx(), "far", client.VolumeOptions{SizeBytes: 256 << 20})
	must(t, err)
	must(t, records.Exec(path.Base(database), "INSERT INTO nodes (name, region) VALUES ('second', 'us'); UPDATE volumes SET node = 'second'"))
	_, err = s.Client.CollectBackups(s.ctx(), client.CollectOptions{}) // which takes a recovery point
	must(t, err)
	rescue := s.keepKey(bucket)
	s.hostRun(s.Data, 0, "\n0001-", rescue.with("--list")...) // which a node's settings do not hinder
	s.loseHost()
	s.hostRun(s.Data, 1, "add --merge-regions", rescue.args...)
	rescue.into(s.Data, 0, "--merge-regions")
	s.hostRun(s.Data, 1, "another server's records", move...)
	s.SetArgs("--object-store", bucket)
	s.Restart()
	web.wantHashes(hashes)
	web.wantCheckpoints("v1", "v2")
}
