package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

const (
	defaultOrg  = "default"
	aliasPrefix = "roost-"
)

var (
	errSSHOff = errors.New("this server has SSH turned off; its operator turns it on with the setting ssh-listen")

	// What the server says goes into a file in which a line can run a program.
	sshHostName = regexp.MustCompile(`^[A-Za-z0-9_:][A-Za-z0-9_:.-]*$`)
	sshSuffix   = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,62}$`)
)

func explainOldServer(err error) error {
	if errors.Is(err, client.ErrNotFound) && strings.Contains(err.Error(), "no route") {
		return errors.New("this server is too old to have SSH; upgrade it")
	}
	return err
}

// findSSHServer returns the server's SSH with its host filled in, and all of it checked.
func findSSHServer(ctx context.Context, c *client.Client) (client.SSHServer, error) {
	server, err := c.SSHServer(ctx)
	switch {
	case err != nil:
		return server, explainOldServer(err)
	case !server.Enabled:
		return server, errSSHOff
	}
	api, _ := url.Parse(c.URL()) // client.New has parsed it
	server.Host = cmp.Or(server.Host, api.Hostname())
	keys, err := readKeyText(server.HostKey)
	if err != nil || !sshHostName.MatchString(server.Host) {
		return server, fmt.Errorf("the server's SSH host %.80q or its host key is not valid; tell its operator", server.Host)
	}
	server.HostKey, server.Fingerprint = keys[0].Text(), keys[0].Fingerprint()
	return server, nil
}

// noteLoopback is for a server behind a proxy, whose SSH is by default on its own loopback.
func noteLoopback(cmd *cobra.Command, c *client.Client, server client.SSHServer) {
	isLoopback := func(host string) bool {
		return strings.HasSuffix("."+host, ".localhost") || net.ParseIP(host).IsLoopback()
	}
	if api, _ := url.Parse(c.URL()); isLoopback(server.Host) && !isLoopback(api.Hostname()) {
		notef(cmd, "The server's SSH listens on %s, which only its own host can reach. Its operator opens it to others with the setting ssh-listen.", server.Host)
	}
}

// sshConfig is what "ssh-config --json" prints.
type sshConfig struct {
	client.SSHServer
	Org   string    `json:"organization"`
	Hosts []sshHost `json:"hosts"`
	Text  string    `json:"config"`
	// File is where --write has put the text.
	File string `json:"file,omitempty"`

	suffix     string
	identities []string
}

// sshHost is one Host entry. That of the command line has no machine.
type sshHost struct {
	Host    string `json:"host"`
	User    string `json:"user"`
	Machine string `json:"machine,omitempty"`
}

func sshConfigCommand() *cobra.Command {
	var suffix string
	var write bool
	cmd := accountCommand(&cobra.Command{
		Use:   "ssh-config [NAME...]",
		Short: "Print entries for ~/.ssh/config, with the host key pinned",
		Long: `Print entries for ~/.ssh/config, with the host key pinned, for the machines that you
name or for all. A machine is then NAME.roost, or outside the organization default
NAME.ORG.roost, to ssh, scp, rsync and editors. The command line over SSH is roost,
or roost.ORG.

--write keeps the entries in ~/.ssh/roost.d, and puts one Include line at the top of
~/.ssh/config. Run it again after you make a machine.`,
		Example: `  roost ssh-config --write && ssh web.roost
  roost ssh-config web >> ~/.ssh/config
  roost ssh-config --url https://staging.example.com --suffix staging --write`,
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case slices.Contains(args, ""):
				return usagef("NAME is empty")
			case write && len(args) > 0:
				return usagef("--write keeps the entries of all machines, so it takes no NAME")
			case !sshSuffix.MatchString(suffix):
				return usagef("--suffix takes lowercase letters, digits, dots and hyphens, such as staging")
			}
			return nil
		},
	}, func(cmd *cobra.Command, c *client.Client, names []string) error {
		config, err := gatherSSHConfig(cmd, c, names, suffix)
		if err != nil {
			return err
		}
		if write {
			if err := config.write(); err != nil {
				return err
			}
			return done(cmd, config, "Wrote %s, which ~/.ssh/config includes. Try: ssh %s", config.File, config.Hosts[0].Host)
		}
		config.Text = config.render(config.pinInPlace())
		return show(cmd, config, func(w io.Writer) error {
			// The file that this is added to may lack its last line break.
			_, err := io.WriteString(w, "\n"+config.Text)
			return err
		})
	})
	cmd.ValidArgsFunction = nil // machines' names
	cmd.Flags().BoolVar(&write, "write", false, "keep the entries in ~/.ssh/roost.d, and include them from ~/.ssh/config")
	cmd.Flags().StringVar(&suffix, "suffix", "roost", "how the hosts' names end; give each server a `word` of its own")
	return cmd
}

func gatherSSHConfig(cmd *cobra.Command, c *client.Client, names []string, suffix string) (*sshConfig, error) {
	ctx := cmd.Context()
	server, err := findSSHServer(ctx, c)
	if err != nil {
		return nil, err
	}
	noteLoopback(cmd, c, server)
	me, err := c.WhoAmI(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, err := c.Machine(name).Info(ctx); err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		machines, err := c.ListMachines(ctx, client.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			names = append(names, m.Name)
		}
	}
	config := &sshConfig{SSHServer: server, Org: me.Org, suffix: suffix}
	for _, name := range append([]string{me.Org}, names...) {
		if !machineName.MatchString(name) {
			return nil, fmt.Errorf("%.80q is not the name of a machine or an organization", name)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		// The organization is always named, so it cannot depend on where else the key is.
		config.Hosts = append(config.Hosts, sshHost{Host: name + "." + config.domain(), User: name + "--" + me.Org, Machine: name})
	}
	commandLine := sshHost{Host: suffix, User: "roost"}
	if me.Org != defaultOrg {
		commandLine.Host += "." + me.Org
	}
	config.Hosts = append(config.Hosts, commandLine)
	// A token that may not list keys still gets its entries.
	if keys, err := c.SSHKeys(ctx); err == nil {
		if config.identities = identitiesOf(keys, me.UserID); len(keys) == 0 {
			notef(cmd, "You have no SSH key in %s yet. To add yours: roost ssh-key add", me.Org)
		}
	}
	return config, nil
}

// identitiesOf returns the files in ~/.ssh of a user's keys, those without a prefix first.
func identitiesOf(keys []client.SSHKey, userID string) (identities []string) {
	_, files, _ := publicKeyFiles("*.pub") // without them, ssh tries its usual keys
	var narrow []string
	for _, file := range files {
		local, err := readKeyFile(file)
		if err != nil || !quotable(file) {
			continue
		}
		i := slices.IndexFunc(keys, func(k client.SSHKey) bool { return k.UserID == userID && k.Fingerprint == local[0].Fingerprint() })
		// The public half alone picks the key from an agent.
		if private := strings.TrimSuffix(file, ".pub"); exists(private) {
			file = private
		}
		if i >= 0 && keys[i].Prefix != "" {
			narrow = append(narrow, file)
		} else if i >= 0 {
			identities = append(identities, file)
		}
	}
	return append(identities, narrow...)
}

func (c *sshConfig) domain() string {
	if c.Org == defaultOrg {
		return c.suffix
	}
	return c.Org + "." + c.suffix
}

// alias names the host by its key, so that no other line of known_hosts can stand for it.
func (c *sshConfig) alias() string {
	sum := sha256.Sum256([]byte(c.HostKey))
	return fmt.Sprintf("%s%x", aliasPrefix, sum[:8])
}

func (c *sshConfig) knownHost() string { return c.alias() + " " + c.HostKey }

// pinInPlace returns the line that gives ssh the host key without a file.
func (c *sshConfig) pinInPlace() string {
	if runtime.GOOS == "windows" {
		return "KnownHostsCommand C:/Windows/System32/cmd.exe /c echo " + c.knownHost()
	}
	return "KnownHostsCommand /usr/bin/env echo " + c.knownHost()
}

// render repeats the settings in each entry, since a pattern such as *.roost would also
// take in the hosts of other organizations and servers.
func (c *sshConfig) render(pin string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "# From roost ssh-config, for the organization %s. The host key is %s.\n", c.Org, c.Fingerprint)
	for _, h := range c.Hosts {
		fmt.Fprintf(&text, "Host %s\n  HostName %s\n  Port %d\n  User %s\n  HostKeyAlias %s\n  %s\n  StrictHostKeyChecking yes\n  CheckHostIP no\n",
			h.Host, c.Host, c.Port, h.User, c.alias(), pin)
		if h.Machine == "" {
			fmt.Fprintf(&text, "  SetEnv ROOST_ORG=%s\n", c.Org)
		}
		for _, file := range c.identities {
			fmt.Fprintf(&text, "  IdentityFile %s\n", quotePath(file))
		}
		if len(c.identities) > 0 {
			text.WriteString("  IdentitiesOnly yes\n")
		}
	}
	return text.String()
}

// quotable reports whether every option of ssh takes the path as it is, once it is in quotes.
func quotable(path string) bool {
	return plain(path) == path && !strings.ContainsAny(filepath.ToSlash(path), `"\%$*?[`)
}

func quotePath(path string) string { return `"` + filepath.ToSlash(path) + `"` }
