package listening

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// socket is one that listens.
type socket struct {
	address netip.AddrPort
	link    string // what a descriptor of it points to in /proc
}

// readSockets asks /proc, since gVisor has no netlink interface to its sockets.
func readSockets() ([]socket, error) {
	var all []socket
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(path, "6") {
			continue // a kernel without IPv6
		} else if err != nil {
			return nil, err
		}
		sockets, err := parseTable(table)
		table.Close()
		if err != nil {
			return nil, err
		}
		all = append(all, sockets...)
	}
	return all, nil
}

// Addresses returns those at which something listens on a port.
func Addresses(port int) []netip.Addr {
	sockets, _ := readSockets() // then none is known
	var addresses []netip.Addr
	for _, s := range sockets {
		if int(s.address.Port()) == port {
			addresses = append(addresses, s.address.Addr())
		}
	}
	return addresses
}

func parseTable(table io.Reader) ([]socket, error) {
	const local, state, inode, listen = 1, 3, 9, "0A"
	var sockets []socket
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), []byte(" "+listen+" ")) {
			continue // a busy server has thousands of other lines
		}
		fields := strings.Fields(lines.Text())
		if len(fields) <= inode || fields[state] != listen {
			continue
		}
		if address, ok := parseAddress(fields[local]); ok {
			sockets = append(sockets, socket{address, "socket:[" + fields[inode] + "]"})
		}
	}
	return sockets, lines.Err()
}

// parseAddress reads ADDRESS:PORT in hexadecimal. The address is printed as 32-bit
// words, each in the processor's byte order.
func parseAddress(text string) (netip.AddrPort, bool) {
	addressText, portText, _ := strings.Cut(text, ":")
	port, portErr := strconv.ParseUint(portText, 16, 16)
	raw, err := hex.DecodeString(addressText)
	if err != nil || portErr != nil || port == 0 || len(raw)%4 != 0 {
		return netip.AddrPort{}, false
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), ok
}
