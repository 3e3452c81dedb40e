package network_test

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/namespace"
)

func TestCloseFailsClosedAndAdoptReopens(t *testing.T) {
	w := newWorld(t, network.Config{})
	const address = publicHost + ":80"
	w.serve(address, echo)
	w.echoPackets(address)
	g := w.attach(network.Spec{})
	tcp, udp := g.dial("tcp", address), g.dial("udp", address)
	wantEcho(t, tcp, "before")
	wantEcho(t, udp, "before")

	check(t, g.Close())
	wantReset(t, tcp)
	_, err := g.tryDial("tcp", address, 200*time.Millisecond)
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
		t.Fatalf("without a gateway, connect gave %v, want no answer", err)
	}

	gateway, err := w.network.Adopt(g.spec)
	check(t, err)
	g.Gateway = gateway
	wantEcho(t, g.dial("tcp", address), "after")
	wantEcho(t, udp, "after")
}

func TestAttachReplacesLeftovers(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", echo)
	g := w.attach(network.Spec{})
	check(t, g.Close())
	// This is how runsc leaves the link.
	check(t, namespace.Do(g.Namespace(), func() error { return setAddress("eth0", network.GuestPrefix.String(), false) }))

	gateway, err := w.network.Attach(g.spec)
	check(t, err)
	g.Gateway = gateway
	wantEcho(t, g.dial("tcp", publicHost+":80"), "anew")
}

func TestRemoveLeavesNothing(t *testing.T) {
	w := newWorld(t, network.Config{})
	g := w.attach(network.Spec{})
	check(t, errors.Join(g.Close(), network.Remove(g.spec.Dir), network.Remove(g.spec.Dir), network.Remove(g.spec.Dir+"/absent")))
	if left, err := os.ReadDir(g.spec.Dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	if _, err := w.network.Adopt(g.spec); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Adopt after Remove gave %v", err)
	}
}

func TestUplinkIsUntouched(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.attach(network.Spec{})
	w.attach(network.Spec{Tap: true})
	if got := deviceNames(t, w.Namespace()); !slices.Equal(got, []string{"lo"}) {
		t.Errorf("the server's namespace has the devices %v", got)
	}
}

// deviceNames lists the devices that are up.
func deviceNames(t *testing.T, path string) (names []string) {
	devices, err := namespace.Open(path, net.Interfaces)
	check(t, err)
	for _, device := range devices {
		if device.Flags&net.FlagUp != 0 {
			names = append(names, device.Name)
		}
	}
	return names
}

func TestOnlyTheGuestsAddressIsServed(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.echoPackets(publicHost + ":123")
	g := w.attach(network.Spec{})
	forged, err := namespace.Open(g.Namespace(), func() (net.Conn, error) {
		if err := setAddress("eth0", "198.51.100.50/32", true); err != nil {
			return nil, err
		}
		dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP("198.51.100.50")}}
		return dialer.Dial("udp", publicHost+":123")
	})
	check(t, err)
	defer forged.Close()
	_, err = io.WriteString(forged, "from another address")
	check(t, err)
	wantEcho(t, g.dial("udp", publicHost+":123"), "1")
	if got := g.Stats().Bytes; got != 2 {
		t.Errorf("the gateway carried %d bytes, want only the guest's 2", got)
	}
}

func TestTapCarriesTraffic(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", echo)
	w.echoPackets(publicHost + ":80")
	const owner = 61234
	g := w.attach(network.Spec{Tap: true, TapOwner: owner})
	link, err := namespace.Open(g.Namespace(), func() (netlink.Link, error) { return netlink.LinkByName(network.TapName) })
	check(t, err)
	if tap := link.(*netlink.Tuntap); tap.Owner != owner || tap.Group != owner {
		t.Errorf("the tap belongs to %d:%d, want %d", tap.Owner, tap.Group, owner)
	}

	// A second tap, with frames copied between the two, stands in for a VM.
	near, err := namespace.Open(g.Namespace(), func() (*os.File, error) { return openTap(network.TapName) })
	check(t, err)
	defer near.Close()
	vm := t.TempDir() + "/vm"
	defer func() { check(t, namespace.Remove(vm)) }()
	var far *os.File
	check(t, namespace.Create(vm, func() (err error) {
		if far, err = openTap("eth0"); err != nil {
			return err
		}
		mac, _ := net.ParseMAC(network.GuestMAC)
		err = netlink.LinkSetHardwareAddr(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}}, mac)
		return errors.Join(err, network.ConfigureGuest())
	}))
	defer far.Close()
	go copyFrames(near, far)
	go copyFrames(far, near)

	for _, protocol := range []string{"tcp", "udp"} {
		conn, err := namespace.Open(vm, func() (net.Conn, error) { return net.DialTimeout(protocol, publicHost+":80", patience) })
		check(t, err)
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		wantEcho(t, conn, "through a tap")
		check(t, conn.Close())
	}
}

func openTap(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

func copyFrames(dst, src *os.File) {
	frame := make([]byte, 1<<16)
	for {
		n, err := src.Read(frame)
		if err != nil {
			return
		}
		_, _ = dst.Write(frame[:n])
	}
}

func BenchmarkAttach(b *testing.B) {
	for name, tap := range map[string]bool{"veth": false, "tap": true} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, network.Config{})
			spec := network.Spec{Dir: b.TempDir(), Tap: tap}
			spent := make(map[string]time.Duration)
			measure := func(step string, run func() error) {
				start := time.Now()
				check(b, run())
				spent[step] += time.Since(start)
			}
			for b.Loop() {
				var g *network.Gateway
				measure("attach", func() (err error) { g, err = w.network.Attach(spec); return err })
				measure("close", g.Close)
				measure("adopt", func() (err error) { g, err = w.network.Adopt(spec); return err })
				check(b, g.Close())
				measure("remove", func() error { return network.Remove(spec.Dir) })
			}
			for step, total := range spent {
				b.ReportMetric(total.Seconds()*1000/float64(b.N), step+"-ms/op")
			}
		})
	}
}

func BenchmarkDownload(b *testing.B) {
	w := newWorld(b, network.Config{})
	const chunk = 1 << 20
	w.serve(publicHost+":80", func(conn *net.TCPConn) {
		for data := make([]byte, chunk); ; {
			if _, err := conn.Write(data); err != nil {
				return
			}
		}
	})
	conn := w.attach(network.Spec{}).dial("tcp", publicHost+":80")
	buf := make([]byte, chunk)
	b.SetBytes(chunk)
	for b.Loop() {
		_, err := io.ReadFull(conn, buf)
		check(b, err)
	}
}
