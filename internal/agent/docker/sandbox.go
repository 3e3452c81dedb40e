package docker

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// uplink is the guest's one interface to the outside.
const uplink = "eth0"

// bridgeMTU fits the packets that arrive on the uplink, where the host joins up to
// 64 KiB of segments. gVisor drops what is too large to forward, and downloads crawl.
const bridgeMTU = 65535

// Sandbox is gVisor, which has little of iptables and no overlay on a disk.
type Sandbox struct{}

func (Sandbox) showData(setUp) error { return nil }

func (Sandbox) ready(s setUp) (defaults, error) {
	d := defaults{IPTables: new(false), IP6Tables: new(false), MTU: bridgeMTU}
	d.NetworkOpts = map[string]map[string]string{"bridge": {"com.docker.network.driver.mtu": strconv.Itoa(bridgeMTU)}}
	if s.settings.StorageDriver == "" || s.settings.StorageDriver == "vfs" {
		// The disk takes no extended attributes, and many images have a few. The option's
		// value is Docker's own wording for leaving them out.
		d.StorageDriver, d.StorageOpts = "vfs", []string{"vfs.xattrs=i_want_broken_containers"}
	}
	bridges, err := forgetDefaultBridge(s.settings.dataDir() + networkStore)
	if err == nil {
		err = errors.Join(removeBridges(append(bridges, "docker0")), mountControllers())
	}
	if err != nil {
		return d, err
	}
	// gVisor has no nftables. The daemon runs iptables for its name server even so.
	iptables := s.findProgram("iptables-legacy")
	if iptables == "" {
		return d, errors.New("under gVisor it needs iptables-legacy; install the package that has it, as in: sudo apt-get install iptables")
	}
	if err := errors.Join(os.Symlink(iptables, s.bin+"/iptables"), s.standInForRunc()); err != nil {
		return d, err
	}
	return d, s.letOut(iptables)
}

// mountControllers adds the cgroup hierarchies that the daemon looks for.
func mountControllers() error {
	for _, name := range []string{"cpu", "cpuacct", "cpuset", "devices", "memory"} {
		dir := "/sys/fs/cgroup/" + name
		if _, err := os.Stat(dir + "/tasks"); err == nil {
			continue
		}
		if err := errors.Join(os.MkdirAll(dir, 0o755), unix.Mount("cgroup", dir, "cgroup", unix.MS_NOSUID|unix.MS_NODEV, name)); err != nil {
			return fmt.Errorf("mount %s: %w", dir, err)
		}
	}
	return nil
}

// letOut gives containers a way out. A load of a snapshot drops its rules.
func (s setUp) letOut(iptables string) error {
	address, err := uplinkAddress()
	if err != nil {
		return err
	}
	var rules []string
	// gVisor has SNAT but no MASQUERADE, and wants a protocol with it.
	for _, protocol := range []string{"tcp", "udp"} {
		rules = append(rules, fmt.Sprintf("POSTROUTING ! -s %s -o %s -p %s -j SNAT --to-source %[1]s", address, uplink, protocol))
	}
	if nameServer := s.relayTo.Load(); nameServer != nil {
		if s.relay == nil {
			if s.relay, err = newRelay(*nameServer); err != nil {
				return err
			}
		}
		rules = append(rules, s.relay.rules()...)
	}
	// A bridge also hands the guest what passes between its containers. Forwarded, those
	// copies would reset connections.
	forwarding := []string{"FORWARD -i " + uplink + " -j ACCEPT", "FORWARD -o " + uplink + " -j ACCEPT", "FORWARD -j DROP"}
	if err := errors.Join(s.addRules(iptables, "nat", rules), s.addRules(iptables, "filter", forwarding)); err != nil {
		return err
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}

// addRules does nothing to a table that has the last of them.
func (s setUp) addRules(iptables, table string, rules []string) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	apply := func(output *os.File, verb, rule string) error {
		return s.run(output, append([]string{iptables, "-w", "-t", table, verb}, strings.Fields(rule)...)...)
	}
	if apply(null, "-C", rules[len(rules)-1]) == nil {
		return nil
	}
	for _, rule := range rules {
		if err := apply(s.output, "-A", rule); err != nil {
			return err
		}
	}
	return nil
}

func uplinkAddress() (string, error) {
	link, err := net.InterfaceByName(uplink)
	if err != nil {
		return "", err
	}
	addresses, err := link.Addrs()
	for _, address := range addresses {
		if prefix, ok := address.(*net.IPNet); ok && prefix.IP.To4() != nil {
			return prefix.IP.String(), nil
		}
	}
	return "", errors.Join(fmt.Errorf("%s has no address", uplink), err)
}
