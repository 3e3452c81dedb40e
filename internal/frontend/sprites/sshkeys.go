package sprites

import (
	"context"
	"net/http"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/sshkey"
)

// SSHConfig says where the server takes SSH connections.
type SSHConfig struct {
	// Host is empty if it is that of the API, and Port is zero if SSH is off.
	Host    string
	Port    int
	HostKey ssh.PublicKey
}

func (a *api) sshRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/ssh", auth.Identify, a.sshServer},
		{http.MethodGet, "/v1/ssh/keys", auth.Issue, a.listSSHKeys},
		{http.MethodPost, "/v1/ssh/keys", auth.Issue, a.addSSHKey},
		{http.MethodDelete, "/v1/ssh/keys/{id}", auth.Issue, a.deleteSSHKey},
	}
}

type sshServerInfo struct {
	Enabled     bool   `json:"enabled"`
	Host        string `json:"host,omitempty"`
	Port        int    `json:"port,omitempty"`
	HostKey     string `json:"host_key,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

func (c SSHConfig) info() sshServerInfo {
	if c.Port == 0 {
		return sshServerInfo{}
	}
	key := sshkey.Key{PublicKey: c.HostKey}
	return sshServerInfo{Enabled: true, Host: c.Host, Port: c.Port, HostKey: key.Text(), Fingerprint: key.Fingerprint()}
}

const sshEndpoint forward.Question[struct{}, sshServerInfo] = "ssh.endpoint"

// Share lets the cluster's workers ask for the endpoint.
func (c SSHConfig) Share(rt *forward.Router) {
	sshEndpoint.Answer(rt, func(context.Context, struct{}) (sshServerInfo, error) { return c.info(), nil })
}

func (a *api) sshServer(w http.ResponseWriter, r request) (err error) {
	answer := a.SSH.info()
	if !a.Nodes.Cluster.Self().Role.ServesAPI() {
		if answer, err = a.askForSSH(r.Context()); err != nil {
			return err
		}
	}
	jsonapi.Write(w, http.StatusOK, answer)
	return nil
}

// askForSSH is for a worker, which has no endpoint. Any other node's leads to every machine.
func (a *api) askForSSH(ctx context.Context) (_ sshServerInfo, err error) {
	for _, n := range a.Nodes.Cluster.Nodes() {
		if !n.Serving || !n.Role.ServesAPI() {
			continue
		}
		if answer, failed := sshEndpoint.Ask(ctx, a.Router, n.Name, struct{}{}); failed != nil {
			err = failed
		} else if answer.Enabled {
			return answer, nil
		}
	}
	return sshServerInfo{}, err
}

type sshKeyInfo struct {
	ID           string    `json:"id"`
	Name         string    `json:"name"`
	Organization string    `json:"organization"`
	PublicKey    string    `json:"public_key"`
	Fingerprint  string    `json:"fingerprint"`
	UserID       string    `json:"user_id,omitempty"`
	Email        string    `json:"email,omitempty"`
	Role         auth.Role `json:"role"`
	auth.Limits
	AllActions bool      `json:"all_actions"`
	MadeBy     string    `json:"made_by,omitempty"`
	Created    time.Time `json:"created_at"`
	Expires    time.Time `json:"expires_at,omitzero"`
	LastUsed   time.Time `json:"last_used_at,omitzero"`
}

func toSSHKeyInfo(k auth.SSHKey) sshKeyInfo {
	return sshKeyInfo{
		ID: k.TokenID, Name: k.Name, Organization: k.Org, PublicKey: k.PublicKey, Fingerprint: k.Fingerprint, UserID: k.UserID, Email: k.Email,
		Role: k.Role, Limits: k.Limits, AllActions: k.AllActions, MadeBy: k.MadeBy, Created: k.Created, Expires: k.Expires, LastUsed: k.LastUsed,
	}
}

func (a *api) listSSHKeys(w http.ResponseWriter, r request) error {
	jsonapi.Write(w, http.StatusOK, struct {
		Keys []sshKeyInfo `json:"keys"`
	}{jsonapi.Convert(a.Tokens.ListSSHKeys(r.principal), toSSHKeyInfo)})
	return nil
}

func (a *api) addSSHKey(w http.ResponseWriter, r request) error {
	var body struct {
		PublicKey string `json:"public_key"`
		Name      string `json:"name"`
		Email     string `json:"email"`
		Prefix    string `json:"prefix"`
		ExpiresIn string `json:"expires_in"`
	}
	if err := readExactJSON(r, &body); err != nil {
		return err
	}
	keys, err := sshkey.Read(strings.NewReader(body.PublicKey))
	if err != nil {
		return err
	}
	if len(keys) > 1 {
		return fault.New(fault.Invalid, "that is %d keys; add one at a time", len(keys))
	}
	lifetime, err := tokenRequest{ExpiresIn: body.ExpiresIn}.options()
	if err != nil {
		return err
	}
	r.note("key_fingerprint", keys[0].Fingerprint())
	key, added, err := a.Tokens.AddSSHKey(r.Context(), r.principal, keys[0], auth.SSHKeyOptions{
		Name: body.Name, Email: body.Email, Prefix: body.Prefix, Expires: lifetime.Expires,
	})
	if err != nil {
		return err
	}
	noteToken(r, key.Token)
	status := http.StatusCreated
	if !added {
		r.note("existed", "true")
		status = http.StatusOK
	}
	jsonapi.Write(w, status, struct {
		sshKeyInfo
		Existed bool `json:"existed,omitempty"`
	}{toSSHKeyInfo(key), !added})
	return nil
}

func (a *api) deleteSSHKey(w http.ResponseWriter, r request) error {
	key, err := a.Tokens.DeleteSSHKey(r.Context(), r.principal, r.PathValue("id"))
	if err != nil {
		return err
	}
	r.note("name", key.Name)
	r.note("key_fingerprint", key.Fingerprint)
	w.WriteHeader(http.StatusNoContent)
	return nil
}
