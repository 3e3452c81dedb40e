package cli

import (
	"cmp"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func portCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "port",
		Aliases: []string{"ports"},
		Short:   "List a machine's TCP ports, and publish them on the host",
		Example: `  roost port list db
  roost port publish db 15432:5432
  roost port revoke db 15432`,
	}
	asGroup(cmd)
	cmd.AddCommand(portListCommand(), portPublishCommand(), portRevokeCommand())
	return cmd
}

// portMapping is [[ADDRESS:]OUTER:]PORT: a port outside a machine, and the one inside
// that it leads to.
type portMapping struct {
	address netip.Addr
	outer   int // 0 is any free one
	inner   int
}

func (m portMapping) outside() netip.AddrPort { return netip.AddrPortFrom(m.address, uint16(m.outer)) }

// parsePortMapping gives a lone port the same number outside, and loopback unless
// there is an address.
func parsePortMapping(text string) (m portMapping, err error) {
	m.address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	rest, inner, more := cutLastColon(text)
	if m.inner, err = parsePort(inner); err != nil || !more {
		m.outer = m.inner
		return m, err
	}
	address, outer, more := cutLastColon(rest)
	if anyFree := outer == "0" || (outer == "" && more); !anyFree {
		if m.outer, err = parsePort(outer); err != nil {
			return m, usagef("%q is not PORT, PORT:PORT or ADDRESS:PORT:PORT, with ports from 1 to 65535", text)
		}
	}
	if more && address != "localhost" {
		if m.address, err = netip.ParseAddr(strings.Trim(address, "[]")); err != nil {
			return m, usagef("%q is not an IP address, such as 127.0.0.1, [::1], or 0.0.0.0 for all", address)
		}
	}
	return m, nil
}

func cutLastColon(text string) (before, after string, found bool) {
	i := strings.LastIndexByte(text, ':')
	return text[:max(i, 0)], text[i+1:], i >= 0
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, usagef("%q is not a port, which is a number from 1 to 65535", text)
	}
	return int(port), nil
}

// portReport is all that is known of a machine's ports.
type portReport struct {
	// Open is nil if the machine could not be asked.
	Open      []client.Port          `json:"open"`
	Published []client.PublishedPort `json:"published"`
}

func portListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list NAME",
		Aliases: []string{"ls"},
		Short:   "List the ports that are open in a machine, and those that are published",
		Example: `  roost port list db`,
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) (err error) {
			var report portReport
			if report.Published, err = m.PublishedPorts(cmd.Context()); err != nil {
				return err
			}
			// What is published must be seen, to be revoked, whatever state the guest is in.
			var openErr error
			report.Open, openErr = working("Waking "+m.Name(), func() ([]client.Port, error) { return m.Ports(cmd.Context()) })
			return errors.Join(openErr, show(cmd, report, func(w io.Writer) error {
				if len(report.Open)+len(report.Published) > 0 {
					return writeTable(w, report.rows())
				}
				if openErr == nil {
					notef(cmd, "No ports are open or published.")
				}
				return nil
			}))
		}),
	})
}

// rows has one for each port of the machine.
func (r portReport) rows() [][]string {
	type cells struct{ addresses, pids, hosts, problems []string }
	byPort, numbers := map[int]*cells{}, []int{}
	at := func(port int) *cells {
		if byPort[port] == nil {
			byPort[port], numbers = &cells{}, append(numbers, port)
		}
		return byPort[port]
	}
	for _, p := range r.Open {
		c := at(p.Port)
		if c.addresses = append(c.addresses, p.Address); p.PID != 0 {
			c.pids = append(c.pids, strconv.Itoa(p.PID))
		}
	}
	header := []string{"PORT", "BOUND TO", "PID", "PUBLISHED AT", ""}
	for _, p := range r.Published {
		c := at(p.Port)
		if c.hosts = append(c.hosts, p.Host()); p.Error != "" {
			c.problems, header[len(header)-1] = append(c.problems, p.Error), "PROBLEM"
		}
	}
	list := func(items []string) string { return cmp.Or(strings.Join(slices.Compact(items), ", "), "-") }
	rows := [][]string{header}
	slices.Sort(numbers)
	for _, port := range numbers {
		c := byPort[port]
		rows = append(rows, []string{strconv.Itoa(port), list(c.addresses), list(c.pids), list(c.hosts), strings.Join(c.problems, "; ")})
	}
	return rows
}

func portPublishCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "publish NAME [[ADDRESS:]HOST_PORT:]PORT",
		Short: "Make a port of the server's host lead into a machine, and print its address",
		Long: `Make a port of the server's host lead to a TCP port of a machine, until it is revoked.
Without HOST_PORT, or with 0, a free one is chosen and kept.

A connection wakes the machine. It needs no token, so the port is opened on the host's
loopback only, unless you give an ADDRESS.`,
		Example: `  roost port publish db 5432
  roost port publish db 15432:5432
  roost port publish game 0.0.0.0:25565:25565`,
		Args: takes("NAME", "PORT"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			mapping, err := parsePortMapping(args[0])
			if err != nil {
				return err
			}
			options := client.PublishOptions{HostAddress: mapping.address.String()}
			if strings.Contains(args[0], ":") {
				options.HostPort = mapping.outer
			}
			published, err := m.PublishPort(cmd.Context(), mapping.inner, options)
			if err != nil {
				return err
			}
			warnIfExposed(cmd, mapping.address, published.Host())
			return showID(cmd, published, published.Host())
		}),
	})
}

func warnIfExposed(cmd *cobra.Command, address netip.Addr, where string) {
	if !address.IsLoopback() {
		notef(cmd, "Anyone who can reach %s can use this port, without a token.", where)
	}
}

func portRevokeCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "revoke NAME [ADDRESS:]HOST_PORT",
		Aliases: []string{"rm", "unpublish"},
		Short:   "Close a published port and its open connections",
		Example: `  roost port revoke db 15432`,
		Args:    takes("NAME", "HOST_PORT"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			number := args[0]
			if printed, err := netip.ParseAddrPort(number); err == nil { // as publish gives it
				number = strconv.Itoa(int(printed.Port()))
			}
			hostPort, err := parsePort(number)
			if err != nil {
				return err
			}
			if err := m.RevokePort(cmd.Context(), hostPort); err != nil {
				return err
			}
			return done(cmd, struct {
				Revoked int `json:"revoked"`
			}{hostPort}, "Port %d of the host no longer leads to %s.", hostPort, m.Name())
		}),
	})
}
