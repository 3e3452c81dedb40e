package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// The values of the setting role.
const (
	RoleAll    = "all"
	RoleAPI    = "api"
	RoleWorker = "worker"
)

const leastLease = 2 * time.Second

// Cluster is the settings of a node.
type Cluster struct {
	// Database is empty on a single host. It may hold a password.
	Database     string
	Role, Region string
	// Name is empty unless it was chosen.
	Name   string
	Listen string
	// Address is a host, a host and a port, or empty.
	Address string
	Lease   time.Duration
	// FailoverAfter is 0 for never.
	FailoverAfter time.Duration
}

func addClusterFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("url", "", uncheckedSecret), "database", "PostgreSQL of a cluster, as postgres://USER:PASSWORD@HOST/DATABASE (default: SQLite, for one host)")
	flags.Var(newValue("role", RoleAll, oneOf(RoleAll, RoleAPI, RoleWorker)), "role", "what this node does: api serves clients, worker runs machines, all does both")
	flags.Var(newValue("name", "", parseLabel), "region", "region of this node, which its machines never leave")
	flags.Var(newValue("name", "", parseNodeName), "node-name", "name of this node (default: the host's)")
	flags.Var(newValue("address", ":7710", parseClusterListen), "cluster-listen", "address and port on which this node listens for the others")
	flags.Var(newValue("host", "", parseClusterAddress), "cluster-address", "HOST or HOST:PORT at which the other nodes reach this one (default: its address towards the database)")
	flags.Var(newValue("duration", "15s", parseLease), "lease", "time without the database within which this node's machines are frozen")
	flags.Var(newValue("duration", "0", parseDuration), "failover-after", "time after its lease at which this node's machines restart elsewhere, from their last backup; 0 for never")
}

func clusterOf(all *pflag.FlagSet) (Cluster, error) {
	c := Cluster{
		Database: parsed[string](all, "database"), Role: parsed[string](all, "role"), Region: parsed[string](all, "region"),
		Name: parsed[string](all, "node-name"), Listen: parsed[string](all, "cluster-listen"), Address: parsed[string](all, "cluster-address"),
		Lease: parsed[time.Duration](all, "lease"), FailoverAfter: parsed[time.Duration](all, "failover-after"),
	}
	scheme, rest, _ := strings.Cut(c.Database, "://")
	switch end := strings.IndexAny(rest, "/?#"); {
	case c.Database == "":
	case scheme != "postgres" && scheme != "postgresql" || rest == "":
		return c, errors.New("--database is not a PostgreSQL URL; write it like postgres://USER:PASSWORD@HOST/DATABASE")
	case end >= 0 && strings.Contains(rest[end:], "@"): // part of a password would pass for a name, and be shown
		return c, errors.New("--database has an @ after a /, ? or #; in a password or a parameter, write these as %40, %2F, %3F and %23")
	}
	return c, nil
}

var (
	labelForm  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	notInLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

func parseLabel(text string) (string, error) {
	if lower := strings.ToLower(text); text == "" || labelForm.MatchString(lower) {
		return lower, nil
	}
	return "", fmt.Errorf("%q is not a name; use up to 63 letters, digits and hyphens, as in eu-west-1", text)
}

func parseNodeName(text string) (string, error) {
	name, err := parseLabel(text)
	if name == "local" {
		return "", errors.New("the name local stands for a single host; choose another")
	}
	return name, err
}

// NewName is the name of a node that is about to found a cluster or join one.
func (c Cluster) NewName() (string, error) {
	if c.Name != "" {
		return c.Name, nil
	}
	host, _ := os.Hostname() // without one, the name must be given
	first, _, _ := strings.Cut(strings.ToLower(host), ".")
	name, err := parseNodeName(strings.Trim(notInLabel.ReplaceAllString(first, "-"), "-"))
	if err != nil || name == "" {
		return "", fmt.Errorf("the host's name %q makes no name for a node; choose one with --node-name", host)
	}
	return name, nil
}

func parseClusterListen(text string) (string, error) {
	address, err := parseListen(text)
	if err != nil {
		return "", fmt.Errorf("%q is not an address and a port; write it like 10.0.0.5:7710, or :7710 for every address", text)
	}
	return address, nil
}

func parseClusterAddress(text string) (string, error) {
	at, err := parseSSHAddress(text)
	if ip, _ := netip.ParseAddr(at.Host); err != nil || ip.IsUnspecified() { // a name gives the zero address
		return "", fmt.Errorf("%q is not a host that other nodes can dial; write it like 10.0.0.5 or node1.example.com:7710", text)
	}
	if at.Port == 0 {
		return at.Host, nil
	}
	return net.JoinHostPort(at.Host, strconv.Itoa(at.Port)), nil
}

func parseLease(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err != nil || d < leastLease || d > time.Hour {
		return 0, fmt.Errorf("%q is not a time from %v to 1h; write it like 15s", text, leastLease)
	}
	return d, nil
}
