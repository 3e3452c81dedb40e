package e2e

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

func TestRecover(t *testing.T) {
	t.Parallel()
	recoverEverything(t, "gvisor")
}

// serveUpstream returns the secret of a connector, without which its upstream answers "false".
func (v vault) serveUpstream(ca *testnet.Authority) string {
	secret := rand.Text()
	v.net.DNS().Set("api.github.com", providersAddr)
	v.net.ServeHTTPS(providersAddr+":443", ca.Issue("api.github.com"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+secret)
	}))
	return secret
}

func recoverEverything(t *testing.T, isolation string) {
	ca := testnet.NewAuthority(t)
	v := newVaultWith(t, roosttest.Options{Isolation: isolation, Args: []string{"--resolver", testnet.DNSAddr}, Env: []string{"SSL_CERT_FILE=" + ca.File}})
	_, err := v.Client.CreateVolume(v.ctx(), "data", client.VolumeOptions{SizeBytes: 256 << 20})
	must(t, err)
	web := v.small("web", client.Mount{Volume: "data", Path: "/data"})
	web.fill("/root/first", "3")
	web.sh("mkdir /home/app/src; ln -s /root/first /home/app/src/link; chmod 700 /home/app; rm /bin/vi")
	withoutData := func(hashes string) string {
		return strings.Join(slices.DeleteFunc(strings.Split(hashes, "\n"), func(line string) bool { return strings.Contains(line, "/data") }), "\n")
	}
	atCheckpoint, checkpoint := withoutData(web.hashes()), web.checkpoint(client.CheckpointOptions{})
	web.fill("/root/second", "2")
	web.fill("/data/kept", "2")
	sleeper := v.small("sleeper")
	sleeper.fill("/root/own", "1")
	sleeper.save("template", client.SaveOptions{})
	sleeper.startWitness("remembered")
	sleeper.want(askWitness, "remembered 1")
	ofWeb, ofSleeper := web.hashes(), sleeper.hashes()
	sleeper.offload(client.Hibernated)

	_, err = v.Client.CreateConnector(v.ctx(), client.ConnectorOptions{
		Provider: "github", ConnectorSecrets: client.ConnectorSecrets{Key: v.serveUpstream(ca)}, Policy: client.ConnectorPolicy{AllowAll: true},
	})
	kept, keptErr := v.Client.CreateToken(v.ctx(), "kept", client.TokenOptions{})
	revoked, revokedErr := v.Client.CreateToken(v.ctx(), "revoked", client.TokenOptions{})
	must(t, errors.Join(err, keptErr, revokedErr))
	user, rescue := v.sshUser(v.Client, client.SSHKeyOptions{}), v.keepKey(v.url)
	v.hostRun(v.Data, 1, "is in use", rescue.args...)
	if status := web.backUp(); !status.Recoverable {
		t.Fatalf("after a backup: %+v", status)
	}

	await(t, "the template's backup", v.hasArchivedImages)

	// The bucket takes the database and no more of any disk.
	v.proxy.SetHook(func(r *http.Request) {
		if r.Method == http.MethodPut && r.ContentLength > 1<<20 {
			panic(http.ErrAbortHandler)
		}
	})
	web.fill("/root/late", "4")
	late := web.checkpoint(client.CheckpointOptions{})
	must(t, v.Client.RevokeToken(v.ctx(), revoked.ID))
	v.verify(false) // which takes a recovery point
	v.loseHost()
	v.proxy.SetHook(nil)

	done := rescue.into(v.Data, 0)
	var told []string
	for _, item := range done.Items {
		told = append(told, item.Kind+" "+item.Name)
		if lacks := strings.Contains(item.Missing, "its processes, its checkpoint "+late); lacks != (item.Name == "web") {
			t.Errorf("%s may lack: %s", item.Name, item.Missing)
		}
	}
	if want := []string{"machine sleeper", "machine web", "volume data", "image small", "image template"}; !slices.Equal(told, want) || len(done.Lost) > 0 {
		t.Fatalf("recovered %q and lost %v, want %q", told, done.Lost, want)
	}

	v.proxy.SetDown(true) // all has been fetched
	v.Restart()
	if web.backup().Offloaded || !web.hasEvent("recovered") {
		t.Errorf("web has the backup %+v, or no event", web.backup())
	}
	web.wantHashes(ofWeb)
	sleeper.want(askWitness, "remembered 2")
	sleeper.wantHashes(ofSleeper)
	v.createWith("new", client.MachineOptions{Image: "template"}).wantHashes(ofSleeper)
	sleeper.want("wget -qO- http://roost.internal/v1/gateway/github/github/whoami", "true")
	user.wantOutput(user.ssh("web@host", "echo in"), "in")
	web.restore(checkpoint)
	if got := withoutData(web.hashes()); got != atCheckpoint {
		t.Errorf("the checkpoint has:\n%s\nwant:\n%s", got, atCheckpoint)
	}
	for secret, want := range map[string]error{kept.Secret: nil, revoked.Secret: client.ErrUnauthorized} {
		holder, err := client.New(v.URL, secret, client.WithHTTPClient(v.net.HTTPClient()))
		must(t, err)
		if _, err := holder.ServerInfo(v.ctx()); !errors.Is(err, want) {
			t.Errorf("with a token: %v, want %v", err, want)
		}
	}

	v.hostRun(v.Data, 0, "Failing:", "backup", "status")
	v.proxy.SetDown(false)
	web.backUp()
	v.wantSound()
}

// hasArchivedImages reports whether the templates' disks are in the bucket, which no route shows.
func (v vault) hasArchivedImages() (has bool) {
	db, err := sql.Open("sqlite", "file:"+v.Data.Database()+"?mode=ro&_pragma=busy_timeout(60000)")
	must(v.t, err)
	defer db.Close()
	must(v.t, db.QueryRow("SELECT COUNT(*) = 0 FROM images WHERE disk <> '' AND disk NOT IN (SELECT id FROM archived_files)").Scan(&has))
	return has
}
