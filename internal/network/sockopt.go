package network

import (
	"errors"
	"math"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// replayMark is on the packets that the gateway sends through its raw TCP
// socket. A mark does not cross the link, so a guest cannot set it.
const replayMark = 1

// A socketOption sets one option on a descriptor.
type socketOption func(fd int) error

var (
	// transparent lets a socket receive for, and send from, any address.
	transparent       = intOption(unix.SOL_IP, unix.IP_TRANSPARENT, 1)
	reportDestination = intOption(unix.SOL_IP, unix.IP_RECVORIGDSTADDR, 1)
	markAsReplay      = intOption(unix.SOL_SOCKET, unix.SO_MARK, replayMark)

	// receiveNothing keeps a raw socket from queueing a copy of each packet.
	receiveNothing = filter(bpf.RetConstant{Val: 0})

	// receiveGuestSYNs keeps the headers of each SYN that is no replay. A raw
	// socket's filter sees the packet from its IP header on.
	receiveGuestSYNs = filter(
		bpf.LoadMemShift{Off: 0},
		bpf.LoadIndirect{Off: tcpFlagsOffset, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: controlFlags},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: flagSYN, SkipTrue: 3},
		bpf.LoadExtension{Num: bpf.ExtMark},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: replayMark, SkipTrue: 1},
		bpf.RetConstant{Val: 2 * maxHeaderSize},
		bpf.RetConstant{Val: 0},
	)

	// ignoreGuestSYNs drops just those. A TCP socket's filter sees the packet from
	// its TCP header on.
	ignoreGuestSYNs = filter(
		bpf.LoadAbsolute{Off: tcpFlagsOffset, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: controlFlags},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: flagSYN, SkipTrue: 3},
		bpf.LoadExtension{Num: bpf.ExtMark},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: replayMark, SkipTrue: 1},
		bpf.RetConstant{Val: 0},
		bpf.RetConstant{Val: math.MaxUint32},
	)
)

func intOption(level, name, value int) socketOption {
	return func(fd int) error { return unix.SetsockoptInt(fd, level, name, value) }
}

// filter attaches a program that returns how many bytes of a packet to keep.
func filter(program ...bpf.Instruction) socketOption {
	return func(fd int) error {
		assembled, err := bpf.Assemble(program)
		if err != nil {
			return err
		}
		code := make([]unix.SockFilter, len(assembled))
		for i, in := range assembled {
			code[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
		}
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]})
	}
}

// control turns options into the Control function of a listener.
func control(options ...socketOption) func(string, string, syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error { return setOptions(raw, options...) }
}

func setOptions(raw syscall.RawConn, options ...socketOption) error {
	var failed error
	err := raw.Control(func(fd uintptr) {
		for _, set := range options {
			failed = errors.Join(failed, set(int(fd)))
		}
	})
	return errors.Join(err, failed)
}
