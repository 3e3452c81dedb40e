package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
)

const standardSSHPort = 22

func (c *console) keyRoutes() []route {
	return []route{{"GET /keys", listKeys}, {"GET /new-key", askNewKey}, {"POST /keys", addKey}, {"POST /keys/{id}/delete", deleteKey}}
}

func listKeys(w http.ResponseWriter, r request) error {
	all, err := r.api.SSHKeys(r.Context())
	if err != nil {
		return err
	}
	tokens, err := r.api.Tokens(r.Context())
	if err != nil {
		return err
	}
	server, err := r.api.SSHServer(r.Context())
	if err != nil {
		return err
	}
	server.Host = cmp.Or(server.Host, r.addressBar().Hostname())
	slices.Reverse(all)
	keys := newRoster(r, "keys", all, func(k client.SSHKey) []string { return []string{k.Name, k.ID, k.Email, k.Fingerprint, k.Prefix} })
	return show(w, r, keysPage(r, keys, newTokenTree(tokens), server))
}

func sshCommand(server client.SSHServer, user string) string {
	command := "ssh "
	if server.Port != standardSSHPort {
		command += "-p " + strconv.Itoa(server.Port) + " "
	}
	return command + user + "@" + server.Host
}

// sshExamples are the commands for a shell in a machine, and for the CLI's own list.
func sshExamples(server client.SSHServer, org string) (shell, list string) {
	if org == auth.DefaultOrg {
		return sshCommand(server, "NAME"), sshCommand(server, "roost") + " list --json"
	}
	return sshCommand(server, "NAME--"+org), sshCommand(server, "roost") + " list --json --org " + org
}

func askNewKey(w http.ResponseWriter, r request) error {
	sponsor, bound := r.console.Tokens.Sponsor(r.principal)
	return show(w, r, newKeyDialog(r, sponsor.Expires, bound && sponsor.TokenID != adminTokenID))
}

func addKey(w http.ResponseWriter, r request) error {
	f := r.form()
	options := client.SSHKeyOptions{Name: f.text("name"), Email: f.text("email"), Prefix: f.text("prefix"), Lifetime: f.duration("expires", "the expiry")}
	if f.err != nil {
		return f.err
	}
	k, err := r.api.AddSSHKey(r.Context(), f.text("public_key"), options)
	if err != nil {
		return err
	}
	if k.Existed {
		return done(w, "That key is here already, as "+k.Name+".")
	}
	return done(w, "Added the key "+k.Name+".")
}

func deleteKey(w http.ResponseWriter, r request) error {
	if err := r.api.DeleteSSHKey(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	return done(w, "Deleted the key, and cut its connections.")
}
