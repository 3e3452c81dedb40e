package config

import (
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/datadir"
)

// The values of the settings isolation and accel.
const (
	Auto   = "auto"
	VM     = "vm"
	GVisor = "gvisor"
	KVM    = "kvm"
	TCG    = "tcg"
)

// Settings are the server's.
type Settings struct {
	Data             datadir.Dir
	Listen           string
	Isolation, Accel string
	DefaultImage     string
	// Zero means never.
	Idle, HibernateAfter time.Duration
	AllowPrivate         []netip.Prefix
	Resolvers            []netip.AddrPort
	Domain               Domain
	SignIn               SignIn
	MaxImageBytes        int64
	Journal              Journal
	Meter                Meter
	Stock                Stock
	SSH                  SSH
	Backup               Backup
	Cluster              Cluster

	// Flags and Env give another process these settings. Env has the variables of those
	// that may hold a password, since every user of the host can read a process's flags.
	Flags, Env []string
}

// AddServerFlags declares the settings that only a server has.
func AddServerFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("address", DefaultListen, parseListen), "listen", "address and port of the API")
	flags.Var(newValue("boundary", Auto, oneOf(Auto, VM, GVisor)), "isolation", "boundary of new machines: auto, vm or gvisor")
	flags.Var(newValue("accel", Auto, oneOf(Auto, KVM, TCG)), "accel", "how VMs run: auto, kvm or tcg (emulation)")
	flags.Var(newValue("image", "base", parseImageName), "default-image", "image of a new machine that asks for none")
	flags.Var(newValue("duration", "30s", parseDuration), "idle", "idle time before a machine pauses; 0 for never")
	flags.Var(newValue("duration", "10m", parseDuration), "hibernate-after", "paused time before a machine hibernates; 0 for never")
	flags.Var(newValue("ranges", "", parsePrefixes), "allow-private", "private addresses and ranges that machines may reach, with commas between")
	flags.Var(newValue("size", "20G", parseSize), "max-image-size", "largest image that may be pulled, imported or built, uncompressed")
	addResolverFlag(flags)
	addJournalFlags(flags)
	addMeterFlags(flags)
	addStockFlags(flags)
	addDomainFlags(flags)
	addSSHFlags(flags)
	addSignInFlags(flags)
	addBackupFlags(flags)
	addClusterFlags(flags)
}

// Server resolves the server's settings. flags are the command's.
func Server(flags *pflag.FlagSet) (Settings, error) {
	all, err := resolve(flags)
	if err != nil {
		return Settings{}, err
	}
	return settingsOf(all)
}

// FromDefaultFile returns the settings of a server that gets no flag and no variable.
func FromDefaultFile() (Settings, error) {
	all := settings()
	if err := readFile(DefaultFile, all); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Settings{}, err
	}
	return settingsOf(all)
}

func settingsOf(all *pflag.FlagSet) (Settings, error) {
	data, err := datadir.At(text(all, "data"))
	if err == nil {
		err = recall(data, all)
	}
	if err != nil {
		return Settings{}, err
	}
	s := Settings{
		Data:           data,
		Listen:         parsed[string](all, "listen"),
		Isolation:      parsed[string](all, "isolation"),
		Accel:          parsed[string](all, "accel"),
		DefaultImage:   parsed[string](all, "default-image"),
		Idle:           parsed[time.Duration](all, "idle"),
		HibernateAfter: parsed[time.Duration](all, "hibernate-after"),
		AllowPrivate:   parsed[[]netip.Prefix](all, "allow-private"),
		Resolvers:      parsed[[]netip.AddrPort](all, "resolver"),
		MaxImageBytes:  parsed[int64](all, "max-image-size"),
		Journal:        journalOf(all),
		Meter:          meterOf(all),
		Stock:          stockOf(all),
		SSH:            sshOf(all),
	}
	if s.Domain, err = domainOf(all); err != nil {
		return Settings{}, err
	}
	if s.SignIn, err = signInOf(all); err != nil {
		return Settings{}, err
	}
	if s.Backup, err = backupOf(all); err != nil {
		return Settings{}, err
	}
	if s.Cluster, err = clusterOf(all); err != nil {
		return Settings{}, err
	}
	if s.Cluster.Database != "" && s.Backup.ObjectStore == "" {
		return Settings{}, errors.New("--database needs --object-store, through which a cluster's nodes pass disks and images")
	}
	s.Flags = []string{"--data=" + string(s.Data)}
	own := pflag.NewFlagSet("server", pflag.ContinueOnError)
	AddServerFlags(own)
	own.VisitAll(func(f *pflag.Flag) {
		value := text(all, f.Name)
		if f.Value.Type() == pathKind {
			value = parsed[string](all, f.Name) // the other process has another directory
		}
		if !slices.Contains(secretSettings, f.Name) {
			s.Flags = append(s.Flags, "--"+f.Name+"="+value)
		} else if value != "" {
			s.Env = append(s.Env, variable(f.Name)+"="+value)
		}
	})
	return s, nil
}

func parsed[T any](all *pflag.FlagSet, name string) T {
	return all.Lookup(name).Value.(*value[T]).parsed
}
