package views

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
)

// From linux/nbd-netlink.h and linux/nbd.h.
const (
	nbdConnect           = 1
	nbdIndex             = 1
	nbdSize              = 2
	nbdBlockSize         = 3
	nbdTimeout           = 4
	nbdClientFlags       = 6
	nbdSockets           = 7
	nbdSocketItem        = 1
	nbdSocketFD          = 1
	nbdDisconnectOnClose = 1 << 1

	nbdRead       = 0
	nbdWrite      = 1
	nbdReplyMagic = 0x67446698
)

const (
	// deviceTimeout, in seconds, fails a device that the agent has stopped serving.
	deviceTimeout = 120
	maxRequest    = 32 << 20
)

type nbdRequest struct {
	Magic       uint32
	Flags, Type uint16
	Cookie      uint64
	Offset      int64
	Length      uint32
}

type nbdReply struct {
	Magic, Errno uint32
	Cookie       uint64
}

// attach makes a block device of a disk, and returns it open. The device and the
// disk end when its last user closes it.
func attach(disk *scratchDisk, size int64) (*os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		disk.close()
		return nil, err
	}
	defer unix.Close(fds[1])
	_ = unix.SetNonblock(fds[0], true) // only saves a thread
	go func() {
		conn := os.NewFile(uintptr(fds[0]), "nbd")
		defer conn.Close()
		defer disk.close()
		serveNBD(conn, disk)
	}()
	index, err := connectNBD(fds[1], size)
	if err != nil {
		return nil, fmt.Errorf("connect a block device: %w", err)
	}
	return os.Open(fmt.Sprintf("/dev/nbd%d", index))
}

// connectNBD gives a socket to a free device, and returns the device's number.
func connectNBD(socket int, size int64) (uint32, error) {
	if err := vminit.LoadModule("drivers/block/nbd"); err != nil {
		return 0, err
	}
	family, err := netlink.GenlFamilyGet("nbd")
	if err != nil {
		return 0, err
	}
	sockets := nl.NewRtAttr(nbdSockets|unix.NLA_F_NESTED, nil)
	sockets.AddRtAttr(nbdSocketItem|unix.NLA_F_NESTED, nil).AddRtAttr(nbdSocketFD, nl.Uint32Attr(uint32(socket)))
	request := nl.NewNetlinkRequest(int(family.ID), 0)
	request.AddData(&nl.Genlmsg{Command: nbdConnect, Version: 1})
	request.AddData(nl.NewRtAttr(nbdSize, nl.Uint64Attr(uint64(size/blockSize*blockSize))))
	request.AddData(nl.NewRtAttr(nbdBlockSize, nl.Uint64Attr(blockSize)))
	request.AddData(nl.NewRtAttr(nbdTimeout, nl.Uint64Attr(deviceTimeout)))
	request.AddData(nl.NewRtAttr(nbdClientFlags, nl.Uint64Attr(nbdDisconnectOnClose)))
	request.AddData(sockets)
	replies, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil {
		return 0, err
	}
	for _, reply := range replies {
		attributes, _ := nl.ParseRouteAttr(reply[nl.SizeofGenlmsg:]) // then the index is missing
		for _, a := range attributes {
			if a.Attr.Type == nbdIndex {
				return binary.NativeEndian.Uint32(a.Value), nil
			}
		}
	}
	return 0, errors.New("the kernel named no device")
}

// serveNBD answers the kernel until it disconnects.
func serveNBD(conn io.ReadWriter, disk *scratchDisk) {
	for {
		var request nbdRequest
		if binary.Read(conn, binary.BigEndian, &request) != nil || request.Length > maxRequest {
			return
		}
		data, reply := make([]byte, request.Length), nbdReply{Magic: nbdReplyMagic, Cookie: request.Cookie}
		switch request.Type {
		case nbdRead:
			if disk.readAt(data, request.Offset) != nil {
				data, reply.Errno = nil, uint32(unix.EIO)
			}
		case nbdWrite:
			if _, err := io.ReadFull(conn, data); err != nil {
				return
			}
			disk.writeAt(data, request.Offset)
			data = nil
		default: // a disconnect, since nothing else is offered
			return
		}
		if binary.Write(conn, binary.BigEndian, reply) != nil {
			return
		}
		if _, err := conn.Write(data); err != nil {
			return
		}
	}
}
