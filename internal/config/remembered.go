package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/datadir"
)

var (
	// secretSettings may hold a password.
	secretSettings = []string{"database", "object-store"}
	// nodeSettings are those that a node remembers from each start.
	nodeSettings = append([]string{"role", "region", "node-name", "cluster-listen", "cluster-address", "lease", "failover-after"}, secretSettings...)
	// commonSettings are those that a node gets as it joins.
	commonSettings = append([]string{
		"lease", "failover-after", "domain", "https-listen", "tls-cert", "tls-key", "acme-ca", "acme-email", "ssh-address",
		"oidc-issuer", "oidc-client-id", "oidc-join", "login-lifetime", "default-image", "max-image-size",
		"audit-retention", "event-retention", "audit-commands", "prices",
	}, secretSettings...)
)

// ClientSecretSetting names the file that a joining node must keep a copy of.
const ClientSecretSetting = "oidc-client-secret-file"

// OfNode returns by name the settings that a node remembers from each start.
func (s Settings) OfNode() map[string]string { return s.texts(nodeSettings) }

// Common returns by name the settings that a node gets as it joins.
func (s Settings) Common() map[string]string {
	texts := s.texts(commonSettings)
	// Without a domain the API's port is in the URLs, which a worker writes too. The address is this host's own.
	if _, port, err := net.SplitHostPort(s.Listen); err == nil && port != "0" {
		texts["listen"] = net.JoinHostPort("127.0.0.1", port)
	}
	return texts
}

func (s Settings) texts(names []string) map[string]string {
	texts := map[string]string{}
	for _, entry := range slices.Concat(s.Flags, s.Env) {
		key, text, _ := strings.Cut(entry, "=")
		for _, name := range names {
			if key == "--"+name || key == variable(name) {
				texts[name] = text
			}
		}
	}
	return texts
}

// IsSecretVariable reports whether a variable is one that Settings.Env may have.
func IsSecretVariable(name string) bool {
	return slices.ContainsFunc(secretSettings, func(setting string) bool { return variable(setting) == name })
}

// HideSecrets keeps the variables that may hold a password from the programs that this one starts.
func HideSecrets() {
	for _, name := range secretSettings {
		_ = os.Unsetenv(variable(name)) // which cannot fail
	}
}

// Remember adds to the settings that a node has where no flag, variable or file says otherwise.
func Remember(data datadir.Dir, settings map[string]string) error {
	all, err := remembered(data)
	if err != nil {
		return err
	}
	before := maps.Clone(all)
	if maps.Copy(all, settings); maps.Equal(all, before) {
		return nil
	}
	text, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(data.NodeSettings(), append(text, '\n'), 0o600)
}

// remembered is empty until the directory is a node's, whatever a failed attempt has left.
func remembered(data datadir.Dir) (map[string]string, error) {
	all := map[string]string{}
	if !data.IsNode() {
		return all, nil
	}
	text, err := os.ReadFile(data.NodeSettings())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return all, nil
	} else if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, &all) != nil || all == nil { // the error may quote a password
		return nil, fmt.Errorf("%s is damaged; restore it, or delete it and give this node's settings again", data.NodeSettings())
	}
	return all, nil
}

// recall fills in the settings that nothing has set. It passes over those of a newer roost.
func recall(data datadir.Dir, all *pflag.FlagSet) error {
	settings, err := remembered(data)
	for name, text := range settings {
		if f := all.Lookup(name); f != nil && !f.Changed {
			if bad := f.Value.Set(text); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %s: %w", data.NodeSettings(), name, bad))
			}
		}
	}
	return err
}

// Chosen reports whether a flag, a variable or the config file has set a setting.
func Chosen(flags *pflag.FlagSet, name string) bool {
	all, err := resolve(flags)
	return err == nil && all.Changed(name)
}
